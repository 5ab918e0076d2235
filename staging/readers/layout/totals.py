"""Lines that might be totals, told from data by adding up."""

from collections import deque
from collections.abc import Container, Iterable, Iterator
from decimal import Decimal
from itertools import chain

from staging.readers.contract import Column, Skipped
from staging.readers.formats.grid import Row
from staging.readers.layout.block import Block
from staging.readers.layout.headers import Header
from staging.readers.layout.lines import SKIPPED, Line
from staging.readers.messages import line_text
from staging.readers.numbers import parse_number

MOST_SUMMED = 200


def confirmed_totals(
    blocks: Iterable[Block], column: Column, mark: str, candidates: dict[int, bool], breaks: Container[int]
) -> list[Skipped]:
    """Return the candidates that equal the sum of all lines above, or of those since the last total or other break.

    `candidates` says for each line whether it has a label. A candidate without a label is not taken for a total if it
    stands under a single line or under another such candidate, because it may be a further line of an invoice.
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
                    totals.append(Skipped(line, SKIPPED[Line.TOTAL], line_text(row)))
                    recent, recent_lines, previous_line = Decimal(0), 0, line
                    continue
            if any(skipped in breaks for skipped in range(previous_line + 1, line)):
                recent, recent_lines = Decimal(0), 0
            if number and number.value.adjusted() < 18:
                overall, overall_lines = overall + number.value, overall_lines + 1
                recent, recent_lines = recent + number.value, recent_lines + 1
            previous_line = line
    return totals


def false_totals(
    blocks: Iterable[Block], column: Column, mark: str, stated: dict[int, tuple[Header, Row]]
) -> list[int]:
    """Return the lines of the stated totals that are not the sum of the data since the start, nor since any gap in it.

    Returns [] if any amount cannot be read. That amount's line goes to Error, and must not hold up the others.
    """
    ahead = deque(stated)
    total, previous_line = Decimal(0), 0
    at_gaps, false = {total}, []
    cells = (
        (line, "?" if index in block.doubts else cell)
        for block in blocks
        for index, (line, cell) in enumerate(zip(block.lines, block.cells(column), strict=True))
    )
    for line, cell in chain(cells, [(max(stated) + 1, "0")]):
        while ahead and ahead[0] < line:
            header, row = stated[ahead[0]]
            claim = parse_number(row[header.positions[column.name]], mark) if column.name in header.positions else None
            if previous_line and claim and total - Decimal(f"{claim.value:.4f}") not in at_gaps:
                false.append(ahead[0])
            ahead.popleft()
        if line > previous_line + 1:
            at_gaps.add(total)
        if (number := parse_number(cell, mark)) and number.value.adjusted() < 18:
            total += round(number.value, 4)
        elif cell.strip() or column.required:
            return []
        previous_line = line
    return false


def sums_among(blocks: Iterable[Block], column: Column, mark: str, lines: Container[int]) -> Iterator[int]:
    """Yield those of `lines` whose amount equals the sum of all the lines above, or of the last few."""
    total = Decimal(0)
    running: deque[Decimal] = deque([total], maxlen=MOST_SUMMED)
    for block in blocks:
        for line, cell in zip(block.lines, block.cells(column), strict=True):
            if (number := parse_number(cell, mark)) and number.value.adjusted() < 18:
                if line in lines and len(running) > 2 and total - number.value in (0, *list(running)[:-2]):
                    yield line
                    continue
                total += round(number.value, 6)
                running.append(total)
