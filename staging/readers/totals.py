"""Lines that might be totals, told from data by adding up."""

from collections import deque
from collections.abc import Container, Iterable
from decimal import Decimal

from .block import Block
from .contract import Column, Skipped
from .lines import Line
from .messages import line_text
from .numbers import parse_number

MOST_SUMMED = 200


def confirmed_totals(
    blocks: Iterable[Block], column: Column, mark: str, candidates: dict[int, bool], breaks: Container[int]
) -> list[Skipped]:
    """The candidates that equal the sum of all lines above, or of those since the last total or other break.

    A candidate maps to whether it has a label. One without may as well be a further line of an invoice, if it stands
    under a single line or under one like itself.
    """
    totals = []
    overall = recent = Decimal(0)
    overall_lines = recent_lines = previous_line = 0
    for block in blocks:
        for line, row, cell in zip(block.lines, block.rows, block.cells(column), strict=True):
            number = parse_number(cell, mark)
            if number and line in candidates:
                sums = ((overall, overall_lines), (recent, recent_lines))
                continues = not candidates[line] and recent_lines > 0 and candidates.get(previous_line) is False
                adds_up = any(number.value == round(total, 6) and count + candidates[line] > 1 for total, count in sums)
                if adds_up and not continues:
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


def first_sum(blocks: Iterable[Block], column: Column, mark: str, lines: Container[int]) -> int | None:
    """The first of these lines that equals the sum of all lines above it, or of the last few."""
    total = Decimal(0)
    running: deque[Decimal] = deque([total], maxlen=MOST_SUMMED)
    for block in blocks:
        for line, cell in zip(block.lines, block.cells(column), strict=True):
            if (number := parse_number(cell, mark)) and number.value.adjusted() < 18:
                if line in lines and len(running) > 2 and total - number.value in (0, *list(running)[:-2]):
                    return line
                total += round(number.value, 6)
                running.append(total)
    return None
