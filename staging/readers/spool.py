"""What has been unpacked from a file, kept on disk for the passes that follow."""

import os
import pickle
import weakref
from collections.abc import Iterable, Iterator
from tempfile import TemporaryFile
from typing import Any

from batchjobs.kit.refusals import Refusal

from .grid import BATCH_ROWS, LONGEST_LINE, Row

Place = tuple[int, int]  # offset and length


class Spool:
    """A file with no name, so nothing is left behind by a process that dies."""

    def __init__(self, descriptor: int | None = None) -> None:
        if descriptor is None:
            with TemporaryFile() as file:
                descriptor = os.dup(file.fileno())
        self.descriptor = descriptor
        weakref.finalize(self, os.close, descriptor)

    def add(self, item: object) -> Place:
        with open(self.descriptor, "ab", closefd=False) as file:
            return file.tell(), file.write(pickle.dumps(item))

    def add_rows(self, rows: Iterable[tuple[int, Row]]) -> list[Place]:
        """In batches that are small in memory, however long their cells are."""
        places, lines, batch, characters = [], [], [], 0
        for line, row in rows:
            if (length := sum(map(len, row))) > LONGEST_LINE:
                raise Refusal(f"Line {line} has more than the limit of {LONGEST_LINE:,} characters.")
            lines.append(line)
            batch.append(row)
            characters += length + len(row)
            if len(batch) == BATCH_ROWS or characters > LONGEST_LINE:
                places.append(self.add((lines, batch)))
                lines, batch, characters = [], [], 0
        return [*places, self.add((lines, batch))] if batch else places

    def read(self, places: Iterable[Place]) -> Iterator[Any]:
        for offset, length in places:
            yield pickle.loads(os.pread(self.descriptor, length, offset))
