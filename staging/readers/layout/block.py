"""A run of data lines: the unit in which cells become values."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from operator import itemgetter
from typing import NamedTuple

from staging.readers.contract import Column
from staging.readers.formats.grid import Row
from staging.readers.layout.headers import Header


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

    def without(self, indexes: Collection[int]) -> "Block":
        if not indexes:
            return self
        kept = [index for index in range(len(self.rows)) if index not in indexes]
        return Block(
            self.header,
            [self.lines[index] for index in kept],
            [self.rows[index] for index in kept],
            {new: self.doubts[old] for new, old in enumerate(kept) if old in self.doubts},
            {new: self.short[old] for new, old in enumerate(kept) if old in self.short},
        )

    def at(self, position: int) -> list[str]:
        return list(map(itemgetter(position), self.rows))


class Question(NamedTuple):
    text: str
    field: str = ""  # The field whose column may be the wrong one, if that is the doubt.


class Check:
    """It sees every block of the survey, and then asks what it must."""

    def observe(self, block: Block) -> None:
        raise NotImplementedError

    def questions(self) -> Iterable[Question]:
        return ()
