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
    doubts: dict[int, str] = field(default_factory=dict)  # By a row's index, this says why it cannot be trusted.
    short: dict[int, int] = field(default_factory=dict)  # By a row's index, this says how many cells it lacked.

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
    field: str = ""  # If the question is whether a field has the right column, this names the field.


class Check:
    """A test that observes every block of the survey, and then returns its questions for the user."""

    def observe(self, block: Block) -> None:
        raise NotImplementedError

    def questions(self) -> Iterable[Question]:
        return ()
