"""Stage and post a kind's rows in the test's own process and transaction."""

from pathlib import Path
from typing import Any

from batchjobs.testing import run_task
from staging.errors import errorlog
from staging.imports import calls
from staging.kinds import RegisteredKind, kind_named, kinds
from staging.posting import results
from staging.posting.coordinator import coordinate
from staging.reports import totals

__all__ = ["errors_of", "post_rows", "result_of", "stage_file"]


def stage_file(kind: str, path: str | Path, **options: Any) -> None:
    """Stage a file as `staging_import` does, with options such as `mapping={"vendor": "Supplier"}`."""
    calls.import_for_code(kind, path, options)


def post_rows(kind: str) -> dict[str, Any]:
    """Post all that is To be processed. Returns what `staging_report --json` prints."""
    run_task(coordinate, params={"kind": kind, "threads": 1})
    return totals.report(kind_named(kind))


def errors_of(row: Any) -> list[tuple[str, str]]:
    """Return the reasons why the row is in Error, each as (code, message)."""
    entries = errorlog.open_entries(_kind_of(row)).filter(row_id=row.pk)
    return list(entries.order_by("pk").values_list("code", "message"))


def result_of(row: Any) -> Any:
    """Return the result that the row's sender would be given, or None."""
    return results.result_of(_kind_of(row), row.pk)


def _kind_of(row: Any) -> RegisteredKind:
    return next(kind for kind in kinds.values() if isinstance(row, kind.model))
