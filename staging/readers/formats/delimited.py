"""CSV and its relatives as a grid."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from django.utils.translation import gettext as _

from batchjobs.kit.refusals import Refusal
from staging.readers.contract import ReadOptions
from staging.readers.formats.decoding import NOT_TEXT, text_blocks
from staging.readers.formats.grid import BATCH_ROWS, HEAD_ROWS, Batch, Grid, Row, is_empty, without_nul

DELIMITERS = ",;\t|"
ONE_COLUMN = "\x1f"  # Nobody types this delimiter, so the commas of a one-column file stay in its cells.
SEP_LINE = re.compile(r'"?sep=([^\r\n])"?[,;\t]*(?=[\r\n])', re.IGNORECASE)
LINE_BREAK = re.compile(r"\r\n|\r|\n")


class DelimitedText(Grid):
    def __init__(self, path: Path, encoding: str, delimiter: str) -> None:
        self.path = path
        self.encoding = encoding
        self.delimiter = delimiter
        self._terminated = True
        self._current_block: tuple[int, list[str]] = 1, []  # This holds a line number, and the lines from there on.

    def head(self) -> list[tuple[int, Row]]:
        # The reader is not strict, because this delimiter may turn out to be the wrong one.
        reader = csv.reader(self._lines(), delimiter=self.delimiter, skipinitialspace=True)
        found: list[tuple[int, Row]] = []
        line = 1
        with suppress(csv.Error):
            for row in reader:
                if not is_empty(row):
                    found.append((line, row))
                if len(found) == HEAD_ROWS:
                    break
                line = reader.line_num + 1
        return found

    def batches(self) -> Iterator[Batch]:
        # The reader is strict, because a quotation mark that is never closed would swallow the rest of the file.
        reader = csv.reader(self._lines(), delimiter=self.delimiter, skipinitialspace=True, strict=True)
        while True:
            first = reader.line_num + 1
            rows: list[Row] = []
            while True:
                try:
                    rows.extend(islice(reader, BATCH_ROWS - len(rows)))
                    break
                except csv.Error as error:
                    line = self._starts(first, rows)[-1]
                    if line != reader.line_num or "expected after" not in str(error):
                        raise _broken_quoting(error, line) from None
                    rows.append(self._with_inner_quotes(line))
            if not rows:
                return
            one_line_each = reader.line_num - first + 1 == len(rows)
            lines = range(first, first + len(rows)) if one_line_each else self._starts(first, rows)[:-1]
            self.unterminated_line = None if self._terminated else lines[-1]
            yield lines, rows

    def _starts(self, line: int, rows: list[Row]) -> list[int]:
        """Return the line on which each row starts, followed by the line after the last row."""
        starts = [line]
        for row in rows:
            _first_line, *further_lines = LINE_BREAK.split("\0".join(row))
            if any(text.count(self.delimiter) >= max(len(row) - 1, 2) for text in further_lines):
                self.swallowing_line = self.swallowing_line or line
            line += 1 + len(further_lines)
            starts.append(line)
        return starts

    def _with_inner_quotes(self, line: int) -> Row:
        """Split a line whose inner quotation marks are not doubled. A quoted cell ends at a mark before a delimiter."""
        first, texts = self._current_block
        delimiter, text = re.escape(self.delimiter), texts[line - first].rstrip("\r\n") + self.delimiter
        cells = re.findall(rf' *"(.{{0,2000}}?)" *{delimiter}|(.*?){delimiter}', text)  # The bound keeps this linear.
        return [quoted or plain for quoted, plain in cells]

    def _lines(self) -> Iterator[str]:
        return chain.from_iterable(self._blocks())

    def _blocks(self) -> Iterator[list[str]]:
        first = 1
        for index, block in enumerate(text_blocks(self.path, self.encoding)):
            if index == 0 and (declaration := SEP_LINE.match(block)):
                block = block[declaration.end() :]
            texts = io.StringIO(block, newline="").readlines()
            if "\0" in block:
                texts = list(map(without_nul, texts))
            self._terminated, self._current_block = block.rstrip("\0").endswith(("\n", "\r")), (first, texts)
            yield texts
            first += len(texts)


def _broken_quoting(error: csv.Error, line: int) -> Refusal:
    if "end of data" in str(error):
        cause = _(
            "Line {line} opens a quoted cell that is never closed: the file is cut off, or has a stray quotation mark."
        ).format(line=line)
    elif "field limit" in str(error):
        cause = _("Line {line} has a cell longer than the limit, or a quotation mark that is never closed.").format(
            line=line
        )
    else:
        cause = _(
            "Line {line} has a quoted cell with text after its closing quotation mark, so its end is unclear."
        ).format(line=line)
    return Refusal(" ".join([cause, _("Correct the line, or export the file again.")]))


def possible_readings(path: Path, options: ReadOptions) -> list[DelimitedText]:
    """Return a grid for each delimiter that the file could have. The caller picks the one that shows the header."""
    start = next(text_blocks(path, options.encoding), "")
    if "\0" in LINE_BREAK.split(start, maxsplit=1)[0]:
        raise Refusal(str(NOT_TEXT))
    declaration = SEP_LINE.match(start)
    delimiters = declaration[1] if declaration and declaration[1] not in '" ' else ONE_COLUMN + DELIMITERS
    return [DelimitedText(path, options.encoding, delimiter) for delimiter in delimiters]
