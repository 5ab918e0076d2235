"""Lines whose cells have moved to the right or to the left, so that another column's number stands as the amount.

A line is suspect if it spills over the last title, lacks cells, or has an amount just to the right of the amounts. It
has shifted if its cells are more like their columns' usual ones once they are moved back.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain, islice

from django.utils.translation import gettext as _

from staging.readers.contract import Column
from staging.readers.formats.grid import is_empty
from staging.readers.layout.block import Block
from staging.readers.messages import line_text

LINES_LEARNED = 200
_NUMBER = re.compile(r"[-+(£€$ ]*\d[\d,' ]*(?:\.\d{3})*(?:[.,]\d+)?[-)£€$ ]*")
_DATE = re.compile(r"\d{1,4}([-/. ])\w{1,9}\1\d{1,4}\b")
_SPLIT_AMOUNT = re.compile(r"[-(£€$ ]*\d+(?:\.\d{3})*,\d{1,3}(?:\.\d+)?\)?")
_AMOUNT = re.compile(r"\0[-(£€$ ]*\d[\d,.' ]*[.,]\d\d?[-)£€$ ]*(?=\0)")


def _type_of(cell: str) -> str:
    if not (text := cell.strip()):
        return ""
    if _DATE.match(text):
        return "date"
    return "number" if _NUMBER.fullmatch(text) else "text"


class ShiftFinder:
    def __init__(self, amount: Column | None) -> None:
        self._amount = amount
        self._seen: dict[int, list[list[str]]] = defaultdict(list)  # These are sample lines' types, by header line.
        self._usual: dict[int, list[set[str]]] = {}

    def learn(self, block: Block) -> None:
        seen, width = self._seen[block.header.line], block.header.named_width
        if len(seen) < LINES_LEARNED:
            plain = (row for index, row in enumerate(block.rows) if index not in block.doubts and is_empty(row[width:]))
            seen += (list(map(_type_of, row[:width])) for row in islice(plain, LINES_LEARNED))
            columns = [Counter(cell_types) for cell_types in zip(*seen, strict=True)]
            self._usual[block.header.line] = [
                {cell_type for cell_type, count in counts.items() if count * 2 > max(counts.values())}
                for counts in columns
            ]

    def mark(self, block: Block) -> None:
        usual = self._usual.get(block.header.line)
        for index in chain(self._plainly_shifted(block), self._shifted(block, usual) if usual else ()):
            text = line_text(block.rows[index])
            block.doubts.setdefault(
                index,
                _(
                    'The line\'s cells seem to have shifted, so its values may be in the wrong columns: "{text}". '
                    "If they have not, see that every column has a header."
                ).format(text=text),
            )

    def _plainly_shifted(self, block: Block) -> Iterator[int]:
        """Yield the lines that outrun the header or split an amount like 1,234.50. This needs no usual lines."""
        width = block.header.named_width
        is_last = self._amount is not None and block.header.positions.get(self._amount.name) == width - 1
        for index in _spilled(block):
            row = block.rows[index]
            is_split = is_last and _SPLIT_AMOUNT.fullmatch(f"{row[width - 1]},{row[width]}")
            if is_split or not is_empty(row[len(block.header.cells) :]):
                yield index
        amount = block.header.positions.get(self._amount.name if self._amount else "", width)
        is_split_everywhere = all(
            len(row) > len(block.header.cells) > amount and _SPLIT_AMOUNT.fullmatch(f"{row[amount]},{row[amount + 1]}")
            for row in block.rows
        )
        yield from range(len(block.rows)) if is_split_everywhere else ()

    def _shifted(self, block: Block, usual: list[set[str]]) -> Iterator[int]:
        width = len(usual)
        for index in _spilled(block):
            cell_types = list(map(_type_of, block.rows[index]))
            spill = max(position for position, cell_type in enumerate(cell_types) if cell_type) + 1 - width
            # Words in the margin are a remark, unless the rest of the line says otherwise.
            if _gain(cell_types, usual, spill, width) >= (1 if cell_types[width + spill - 1] == "text" else 0):
                yield index
        if (amount := block.header.positions.get(self._amount.name if self._amount else "")) is None:
            return
        suspects = {} if "" in usual[-1] else {index: -lacking for index, lacking in block.short.items()}
        if amount + 1 < width and "number" not in usual[amount + 1]:
            beside = block.at(amount + 1)
            if _AMOUNT.search("\0".join(["", *beside, ""])):
                suspects |= {index: 1 for index, cell in enumerate(beside) if _AMOUNT.match(f"\0{cell}\0")}
        for index, by in suspects.items():
            if _gain(list(map(_type_of, block.rows[index])), usual, by, amount + 1) >= 2:
                yield index


def _spilled(block: Block) -> list[int]:
    width = block.header.named_width
    if len(block.rows[0]) == width:  # Rows are not padded here, so any longer line is marked as doubtful already.
        return []
    return [index for index, row in enumerate(block.rows) if not is_empty(row[width:])]


def _gain(cell_types: list[str], usual: list[set[str]], by: int, up_to: int) -> int:
    """Return how many more cells fit their columns if the cells from the best place on are moved back by `by`."""

    def fitting(moved: list[str]) -> int:
        return sum(cell_type in column for cell_type, column in zip([*moved, ""], usual, strict=False))

    undone = (
        cell_types[:place] + (cell_types[place + by :] if by > 0 else [""] * -by + cell_types[place:])
        for place in range(up_to)
    )
    return max(map(fitting, undone)) - fitting(cell_types)
