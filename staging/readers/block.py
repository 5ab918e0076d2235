"""A run of data lines: the unit in which cells become values."""

from dataclasses import dataclass, field
from operator import itemgetter

from .contract import Column
from .grid import Row, is_empty
from .headers import Header
from .messages import Warnings


@dataclass
class Block:
    """Data lines under one header, each at least as wide as the header."""

    header: Header
    lines: list[int] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)
    overlong: dict[int, Row] = field(default_factory=dict)  # by index: lines whose cells may have shifted

    def cells(self, column: Column) -> list[str]:
        position = self.header.positions.get(column.name)
        return [""] * len(self.rows) if position is None else list(map(itemgetter(position), self.rows))

    def check_margin(self, warnings: Warnings) -> None:
        """Look to the right of the last title, where a shifted line spills over."""
        margin = self.header.named_width
        if len(self.rows[0]) == margin:  # no padding, so any longer line is known to be overlong
            return
        for index, row in enumerate(self.rows):
            if not is_empty(row[len(self.header.cells) :]):
                self.overlong[index] = row
            elif index not in self.overlong and not is_empty(row[margin:]):
                warnings.once(
                    "margin",
                    f"Line {self.lines[index]} has a cell to the right of the last header, which was not read. "
                    "Check that its cells have not shifted.",
                )
