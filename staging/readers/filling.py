"""Cells that take their value from a line above: by `--fill-down`, or because a workbook has merged them."""

from collections.abc import Sequence

from .contract import NUMBER_TYPES, Column
from .grid import MERGED, MergedCell, Row
from .headers import Header
from .wording import is_total_label


class Filler:
    def __init__(self, header: Header, columns: Sequence[Column], fill_down: Sequence[str]) -> None:
        positions = {column: header.positions[column.name] for column in columns if column.name in header.positions}
        self._above = {position: "" for column, position in positions.items() if column.name in fill_down}
        self._required = [position for column, position in positions.items() if column.required]
        self._numbers = [position for column, position in positions.items() if column.type in NUMBER_TYPES]

    def took_as_heading(self, row: Row) -> bool:
        """A line with nothing but what is to be filled down."""
        filled = [position for position, cell in enumerate(row) if cell.strip()]
        is_heading = all(position in self._above and not is_total_label(row[position]) for position in filled)
        if is_heading:
            self._above |= {position: row[position] for position in filled}
        return is_heading

    def is_merged_whole(self, row: Row) -> bool:
        return bool(self._required) and all(isinstance(row[position], MergedCell) for position in self._required)

    def interrupt(self, row: Row) -> None:
        """After "Total for Acme", a line without a vendor is not Acme's."""
        self._above |= {position: "" for position in self._above if row[position].strip()}

    def fill(self, row: Row) -> None:
        for position, above in self._above.items():
            row[position] = self._above[position] = row[position] if row[position].strip() else above
        for position in self._numbers:
            if isinstance(row[position], MergedCell):
                row[position] = MERGED
