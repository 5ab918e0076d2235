"""The Kind API. What is named here is public, and stays."""

from collections.abc import Callable
from os import PathLike
from typing import Any

from batchjobs.kit.site import admin_url
from staging.kinds import DocumentKind, Kind, register
from staging.kinds.reasons import RowError
from staging.models import StagedLine, StagedRow
from staging.readers import EInvoices, FixedWidth, Reader

__all__ = [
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


# These import late, because models modules import this one before there can be any task.


def batch_each(cls: type | None = None, /, **options: Any) -> Any:
    """Make a task of a class with `select`, and `process` or `process_many`."""
    from staging.each import tasks

    return tasks.register(cls, **options) if cls else lambda cls: tasks.register(cls, **options)


def each_action(task: Any) -> Callable[..., Any]:
    """For a ModelAdmin's `actions`: run a `batch_each` on the selected records."""
    from staging.each import action, tasks

    return action.as_action(tasks.kind_for(task))


def dedupe_key(row_or_record: Any) -> str:
    """For an outside service. It is the same on every try."""
    from staging.each import kind

    return kind.dedupe_key(row_or_record)


def import_file(kind: str, path: str | PathLike[str], **options: Any) -> dict[str, Any]:
    """As `staging_import`, with its options. Returns what its --json prints, or raises ValidationError."""
    from staging.imports import calls

    return calls.summary(*calls.import_by_name(kind, path, options))
