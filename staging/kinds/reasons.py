"""Why a row cannot be posted."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from django.utils.text import format_lazy
from django.utils.translation import gettext_lazy as _

from batchjobs.kit.language import Words
from batchjobs.kit.text import spaced
from staging.models import StagedLine

INVALID_VALUE = "INVALID_VALUE"
UNEXPECTED_ERROR = "UNEXPECTED_ERROR"
WORKER_CRASHED = "WORKER_CRASHED"
TIMED_OUT = "TIMED_OUT"
ABORTED = "ABORTED"
GAVE_UP = "GAVE_UP"


class RowError(Exception):
    """Rejects a row. Errors are grouped by `cause`, so give one if the message differs from row to row."""

    # These defaults serve a subclass whose `__init__` does not set every attribute.
    code = UNEXPECTED_ERROR
    message: Words = _("The row was rejected without a reason.")
    cause: Words = ""
    wrong_field = cell = traceback = ""
    line_id: int | None = None

    def __init__(self, code: str, message: Words, *, cause: Words = "", line: StagedLine | int | None = None) -> None:
        """`line` is the line of a document that is at fault, or its id.

        Give translated texts as lazy ones, so that errors still group by cause if the project's language changes.
        """
        super().__init__(code, message)
        self.code, self.message, self.cause = code, message, cause
        self.line_id = line if line is None or isinstance(line, int) else line.pk

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


class NoRowsFault(Exception):
    """A failure that no row is to blame for. It fails the task, and puts no row in Error."""


# The reasons why rows are rejected, by row id.
Verdicts = Mapping[int, Sequence[RowError]]


def as_reasons(verdict: Any) -> list[RowError]:
    """Return as a list what `post_many` or `process_many` gave for one row, or raise TypeError if it is no RowError."""
    reasons = [verdict] if isinstance(verdict, RowError) else list(verdict)
    if not all(isinstance(reason, RowError) for reason in reasons):
        raise TypeError("A rejection must be a RowError, or a list of them.")
    return reasons


def invalid_value(field: str, cell: str, message: Words, line: int | None = None) -> RowError:
    """Return the reason for a value that cannot be taken. The row cannot be re-posted until that field is corrected."""
    error = RowError(INVALID_VALUE, message, cause=_cause_for(field), line=line)
    error.wrong_field, error.cell = field, cell
    return error


@cache
def _cause_for(field: str) -> Words:
    # Translators: The field is the name of a column, such as "invoice date". Set it in quotes.
    return format_lazy(_("The {field} is missing or cannot be taken."), field=_(spaced(field)))
