"""Kinds: what a programmer writes (`kind`), and the framework's view of them (`registered`, `documents`)."""

from staging.kinds.documents import RegisteredDocumentKind
from staging.kinds.kind import DocumentKind, Kind, Rows
from staging.kinds.registered import RegisteredKind
from staging.kinds.registry import every_kind, kind_named, kind_of, kinds, record_kinds, register

__all__ = [
    "DocumentKind",
    "Kind",
    "RegisteredDocumentKind",
    "RegisteredKind",
    "Rows",
    "every_kind",
    "kind_named",
    "kind_of",
    "kinds",
    "record_kinds",
    "register",
]
