"""The names of the counts that posting tasks keep, and how a run's page shows them."""

from collections.abc import Mapping

from django.utils.html import format_html

from batchjobs.extension import Tally

ROWS, POSTED, IN_ERROR, STATEMENTS = "rows", "posted", "in error", "statements"
# Above this many statements for each row, a set-based `post_many` gains more than further threads do.
_ROW_BY_ROW_STATEMENTS = 0.9


def rows_done(counts: Mapping[str, int]) -> int:
    return counts.get(POSTED, 0) + counts.get(IN_ERROR, 0)


def _remark(counts: Mapping[str, int]) -> str:
    if not (done := rows_done(counts)) or STATEMENTS not in counts:
        return ""
    each = counts[STATEMENTS] / done
    advice = "This kind posts row by row. A set-based post_many will gain more than further threads."
    is_row_by_row = each > _ROW_BY_ROW_STATEMENTS and done >= 100
    return format_html(
        "Statements per row: <strong>{}</strong>. {}",
        f"{each:.2g}" if each < 10 else f"{each:,.0f}",
        advice if is_row_by_row else "",
    )


TALLY = Tally(total=ROWS, done=(POSTED, IN_ERROR), unlisted=(STATEMENTS,), remark=_remark)
