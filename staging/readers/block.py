"""A run of data lines: the unit in which cells become values."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from operator import itemgetter

from .contract import Column
from .grid import Row
from .headers import Header


@dataclass
class Block:
    """Data lines under one header, each at least as wide as the header."""

    header: Header
    lines: list[int] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)
    doubts: dict[int, str] = field(default_factory=dict)  # by index: why a line's values cannot be trusted
    short: dict[int, int] = field(default_factory=dict)  # by index: how many cells a line lacked

    def cells(self, column: Column) -> list[str]:
        position = self.header.positions.get(column.name)
        return [""] * len(self.rows) if position is None else self.at(position)

    def trusted(self) -> "Block":
        if not self.doubts:
            return self
        kept = [index for index in range(len(self.rows)) if index not in self.doubts]
        return Block(self.header, [self.lines[index] for index in kept], [self.rows[index] for index in kept])

    def at(self, position: int) -> list[str]:
        return list(map(itemgetter(position), self.rows))


class Check:
    """Sees every block of the survey, and then warns or asks."""

    def observe(self, block: Block) -> None:
        raise NotImplementedError

    def questions(self) -> Iterable[str]:
        return ()
