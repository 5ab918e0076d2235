"""The public API for writing kinds. A name that has been released here is never removed."""

from collections.abc import Callable
from os import PathLike
from typing import Any

from batchjobs.kit.site import admin_url
from staging.kinds import DocumentKind, Kind, register
from staging.kinds.reasons import RowError
from staging.models import ERASED, StagedLine, StagedRow
from staging.readers import EInvoices, FixedWidth, Reader

__all__ = [
    "ERASED",
    "DocumentKind",
    "EInvoices",
    "FixedWidth",
    "Kind",
    "Reader",
    "RowError",
    "StagedLine",
    "StagedRow",
    "admin_url",
    "batch_each",
    "dedupe_key",
    "each_action",
    "import_file",
    "register",
]


# These functions import inside their bodies, because users' models.py files import this module before tasks can be
# loaded.


def batch_each(cls: type | None = None, /, **options: Any) -> Any:
    """Make a task of a class with `select`, and `process` or `process_many`."""
    from staging.each import tasks

    return tasks.register(cls, **options) if cls else lambda cls: tasks.register(cls, **options)


def each_action(task: Any) -> Callable[..., Any]:
    """Return an action for a ModelAdmin's `actions`, which runs a `batch_each` on the selected records."""
    from staging.each import action, tasks

    return action.as_action(tasks.kind_for(task))


def dedupe_key(row_or_record: Any) -> str:
    """Return a key that is the same on every try of the row or record, so that a service can ignore repeats."""
    from staging.each import kind

    return kind.dedupe_key(row_or_record)


def import_file(kind: str, path: str | PathLike[str], **options: Any) -> dict[str, Any]:
    """Import a file as `staging_import` does, with its options. Return what --json prints, or raise ValidationError."""
    from staging.imports import calls

    return calls.summary(*calls.import_for_code(kind, path, options))
