"""The Kind API. What is named here is public, and stays."""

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
    "import_file",
    "register",
]


def import_file(kind: str, path: str | PathLike[str], **options: Any) -> dict[str, Any]:
    """As `staging_import`, with its options. Returns what its --json prints, or raises ValidationError."""
    from staging.imports import calls  # models modules import this one, before there can be any task

    return calls.summary(*calls.import_by_name(kind, path, options))
