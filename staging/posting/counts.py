"""The names of the counts that posting tasks keep, and how a run's page shows them."""

from collections.abc import Mapping
from decimal import Decimal

from django.utils.html import format_html
from django.utils.translation import gettext as _
from django.utils.translation import pgettext_lazy

from batchjobs.extension import Tally
from batchjobs.kit.text import number

ROWS, POSTED, IN_ERROR, STATEMENTS = "rows", "posted", "in error", "statements"
# Pages translate the names of counts when they show them.
_SHOWN = (
    # Translators: Texts with this context follow a number, as in "120 rows, 118 posted, 2 in error".
    pgettext_lazy("count", "rows"),
    pgettext_lazy("count", "row"),
    pgettext_lazy("count", "posted"),
    pgettext_lazy("count", "in error"),
    # Translators: These are SQL statements.
    pgettext_lazy("count", "statements"),
    # The tasks of inboxes and of retention keep these.
    pgettext_lazy("count", "files"),
    pgettext_lazy("count", "file"),
    pgettext_lazy("count", "files refused"),
    pgettext_lazy("count", "file refused"),
    pgettext_lazy("count", "files left unread"),
    pgettext_lazy("count", "file left unread"),
    pgettext_lazy("count", "rows erased"),
    pgettext_lazy("count", "row erased"),
    # Translators: These are the stored copies of imported files.
    pgettext_lazy("count", "originals dropped"),
)
# Above this many statements for each row, a set-based `post_many` gains more than further threads do.
_ROW_BY_ROW_STATEMENTS = 0.9


def rows_done(counts: Mapping[str, int]) -> int:
    return counts.get(POSTED, 0) + counts.get(IN_ERROR, 0)


def _remark(counts: Mapping[str, int]) -> str:
    if not (done := rows_done(counts)) or STATEMENTS not in counts:
        return ""
    each = counts[STATEMENTS] / done
    advice = _("This kind posts row by row. A set-based post_many will gain more than further threads.")
    is_row_by_row = each > _ROW_BY_ROW_STATEMENTS and done >= 100
    figure = format_html("<strong>{}</strong>", number(Decimal(f"{each:.2g}")) if each < 10 else number(each, 0))
    # Translators: These are SQL statements.
    said = format_html(_("Statements per row: {number}."), number=figure)
    return format_html("{} {}", said, advice if is_row_by_row else "")


TALLY = Tally(total=ROWS, done=(POSTED, IN_ERROR), unlisted=(STATEMENTS,), remark=_remark)
