"""Signs that a text file stops in the middle of a line."""

import re
from collections.abc import Sequence

from django.utils.translation import gettext as _

from batchjobs.kit.refusals import Refusal
from staging.readers.contract import DATE_TYPES, NUMBER_TYPES, Column, Skipped
from staging.readers.layout.block import Block
from staging.readers.layout.lines import NOTE_OPENING, SKIPPED, Line
from staging.readers.layout.walk import Layout
from staging.readers.messages import quote

ENDING = re.compile(r"[-./,]\d*$")


def check_ending(
    unterminated: int | None,
    layout: Layout,
    last_blocks: Sequence[Block],
    columns: Sequence[Column],
) -> str:
    """Say what is odd about the file's end, or return "". A missing last line break alone is common, and not odd."""
    if layout.short_lines == [unterminated]:
        raise Refusal(
            _(
                "The file seems cut off: it stops in the middle of line {line}. "
                "Export it again or, if it is whole, end that line with a line break."
            ).format(line=unterminated)
        )
    if unterminated is None or not last_blocks:
        return ""
    if last_blocks[-1].lines[-1] == unterminated:
        suspect = _odd_last_cell(last_blocks, columns)
    else:
        suspect = _stub(layout.skipped[-1:], unterminated)
    return (
        ""
        if suspect is None
        else _("The file may be cut off: it ends in {cell} on line {line}.").format(
            cell=quote(suspect), line=unterminated
        )
    )


def _stub(skipped: Sequence[Skipped], line: int) -> str | None:
    """Return the last line's text if it was skipped as a short note, since a line cut in its first cell looks so."""
    notes = (each.text for each in skipped if each.line == line and each.reason is SKIPPED[Line.NOTE])
    return next((text for text in notes if len(text.split()) < 4 and not NOTE_OPENING.match(text)), None)


def _odd_last_cell(blocks: Sequence[Block], columns: Sequence[Column]) -> str | None:
    """The file's last cell, if it is a number or date that ends unlike all before it, as 12.5 does after 10.00."""
    last = blocks[-1]
    for column in columns:
        is_last = last.header.positions.get(column.name) == len(last.rows[-1]) - 1
        if is_last and column.type in DATE_TYPES + NUMBER_TYPES:
            *earlier, final = (cell for block in blocks for cell in block.cells(column))
            usual = {_ending_length(cell) for cell in earlier if cell}
            if final and len(usual) == 1 and _ending_length(final) not in usual and usual != {0}:
                return final
    return None


def _ending_length(cell: str) -> int:
    found = ENDING.search(cell)
    return len(found[0]) if found else 0
