"""Lines that might be totals, told from data by adding up."""

from collections.abc import Container, Iterable
from decimal import Decimal

from .block import Block
from .contract import Column, Skipped
from .lines import Line
from .messages import line_text
from .numbers import parse_number


def confirmed_totals(
    blocks: Iterable[Block], column: Column, mark: str, candidates: dict[int, bool], breaks: Container[int]
) -> list[Skipped]:
    """The candidates that equal the sum of all lines above, or of those since the last total or other break.

    A candidate maps to whether it has a label. One without, under a single line, may as well be a second line of the
    same invoice.
    """
    totals = []
    overall = recent = Decimal(0)
    overall_lines = recent_lines = previous_line = 0
    for block in blocks:
        for line, row, cell in zip(block.lines, block.rows, block.cells(column), strict=True):
            number = parse_number(cell, mark)
            if number and line in candidates:
                sums = ((overall, overall_lines), (recent, recent_lines))
                if any(number.value == round(total, 6) and count + candidates[line] > 1 for total, count in sums):
                    totals.append(Skipped(line, Line.TOTAL.value, line_text(row)))
                    recent, recent_lines, previous_line = Decimal(0), 0, line
                    continue
            if any(skipped in breaks for skipped in range(previous_line + 1, line)):
                recent, recent_lines = Decimal(0), 0
            if number and number.value.adjusted() < 18:
                overall, overall_lines = overall + number.value, overall_lines + 1
                recent, recent_lines = recent + number.value, recent_lines + 1
            previous_line = line
    return totals
