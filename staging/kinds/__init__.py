from staging.kinds.kind import Kind, Rows
from staging.kinds.registered import RegisteredKind
from staging.kinds.registry import kind_named, kinds, register

__all__ = ["Kind", "RegisteredKind", "Rows", "kind_named", "kinds", "register"]
