"""Formats that are not tables: a reader yields records, which become a grid whose headers are their keys."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from django.core.exceptions import ValidationError
from django.db import DatabaseError
from django.utils.translation import gettext as _

from batchjobs.kit.refusals import Refusal, message_of
from batchjobs.kit.text import describe_error, number
from staging.readers.contract import Column, ReadOptions, Skipped
from staging.readers.formats.grid import Batch, Grid, Row, Spool, cell_of
from staging.readers.messages import Warnings, on_line

MOST_KEYS = 1000
MOST_SINGLE_WARNINGS = 100


class Reader:
    """Reads a format of its own for a kind."""

    def accepts(self, head: bytes) -> bool:
        """Whether a file that starts with these bytes is in this format."""
        raise NotImplementedError

    def records(self, path: Path) -> Iterable[Mapping[str, Any]]:
        """Yields `{field: value}` for each row. Raise ValidationError to refuse the file."""
        raise NotImplementedError


@dataclass
class Record:
    """A record with what our own readers know about it."""

    line: int
    values: Mapping[str, Any] = field(default_factory=dict)
    fault: str = ""  # This says why the record cannot be read.
    hold: str = ""  # This says why a person must confirm the amount, although the record can be read.
    warning: str = ""
    member: str = ""  # This names the file within a ZIP that the record came from.
    skipped: Skipped | None = None


class BuiltInReader(Reader):
    """The private base of our own readers, which follow the import's options and yield whole `Record`s."""

    def read(self, path: Path, options: ReadOptions) -> Iterable[Record]:
        raise NotImplementedError

    def records(self, path: Path) -> Iterator[Mapping[str, Any]]:
        for record in self.read(path, ReadOptions()):
            if record.fault or record.hold:
                raise Refusal(on_line(record.line, record.fault or record.hold))
            if not record.skipped:
                yield record.values


def reader_for(head: bytes, readers: Iterable[Reader]) -> Reader | None:
    for reader in readers:
        try:
            if reader.accepts(head):
                return reader
        except ValueError:  # For example, the reader cannot decode these bytes.
            continue
    return None


class RecordGrid(Grid):
    """A reader's records as a grid. The reader runs once, and all records are data: none is a title, note or total."""

    def __init__(
        self, reader: Reader, path: Path, columns: Sequence[Column], options: ReadOptions, warnings: Warnings
    ) -> None:
        self.faults: dict[int, str] = {}
        self.holds: dict[int, str] = {}
        self.members: dict[int, str] = {}
        self.skipped: list[Skipped] = []
        self._positions: dict[str, int] = {}
        self._options, self._warnings, self._warned = options, warnings, 0
        self._spool = Spool()
        records = _records_of(reader, path, options)
        if options.nested_lines:
            records = _flattened(records)
        self._places = self._spool.add_rows(self._rows(records))
        self.keys = list(map(cell_of, self._positions)) or [column.name for column in columns]

    def batches(self) -> Iterator[Batch]:
        for lines, rows in self._spool.read(self._places):
            yield lines, [row + [""] * (len(self.keys) - len(row)) for row in rows]

    def _rows(self, records: Iterable[Record]) -> Iterator[tuple[int, Row]]:
        positions = self._positions
        for record in records:
            self._options.check_time()
            if record.skipped:
                self.skipped.append(record.skipped)
                continue
            self._note(record)
            if not record.values.keys() <= positions.keys():
                for name in record.values:
                    positions.setdefault(name, len(positions))
                if len(positions) > MOST_KEYS:
                    raise Refusal(
                        _("The file's records have more than the limit of {limit} different keys.").format(
                            limit=number(MOST_KEYS)
                        )
                    )
            yield record.line, [cell_of(record.values.get(name)) for name in positions]

    def _note(self, record: Record) -> None:
        if record.fault:
            self.faults[record.line] = record.fault
        if record.hold:
            self.holds[record.line] = record.hold
        if record.member:
            self.members[record.line] = record.member
        if record.warning:
            self._warned += 1
            if self._warned <= MOST_SINGLE_WARNINGS:
                self._warnings.on_lines(f"record {record.line}", record.warning, [record.line])
            else:
                self._warnings.on_lines("records", _("There are further warnings like those."), [record.line])


def _records_of(reader: Reader, path: Path, options: ReadOptions) -> Iterator[Record]:
    # A subclass of a built-in reader may override `records`, and is then read like a programmer's own reader.
    if isinstance(reader, BuiltInReader) and type(reader).records is BuiltInReader.records:
        yield from reader.read(path, options)
        return
    done = 0
    try:
        for values in reader.records(path):
            yield Record(done + 1, {str(name): value for name, value in values.items()})
            done += 1
    except ValidationError as error:
        raise Refusal(message_of(error)) from error
    except DatabaseError:
        raise
    except Exception as error:  # A programmer's reader may raise anything on a file that it did not expect.
        name = type(reader).__name__
        raise Refusal(
            _("The reader {reader} failed on record {record}: {error}").format(
                reader=name, record=number(done + 1), error=describe_error(error)
            )
        ) from error


def _flattened(records: Iterable[Record]) -> Iterator[Record]:
    """Turn a record with nested `lines` into one record for each line, as in a table, and renumber the records."""
    place = 0
    for record in records:
        header = dict(record.values)
        if not isinstance(lines := header.pop("lines", None), list):
            yield replace(record, line=(place := max(place + 1, record.line)))
            continue
        for line in lines or [None]:
            own = {f"line_{k}" if k in header else k: v for k, v in line.items()} if isinstance(line, Mapping) else {}
            twice = getattr(line, "repeated_key", "") and _("The line has a key twice.")
            fault = record.fault or twice or ("" if own else _("The document has no lines, or one that is no object."))
            yield replace(record, line=(place := place + 1), values=header | own, fault=fault)
