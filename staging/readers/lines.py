"""Whether a line under the header is data. In doubt it is: a row in Error is seen, and a skipped one is not."""

import re
from collections.abc import Iterable, Sequence
from enum import Enum
from operator import itemgetter

from .contract import DATE_TYPES, NUMBER_TYPES, Column
from .currencies import currency_named
from .dates import is_date
from .grid import Row
from .headers import Header, titles
from .numbers import is_number

TOTAL = r"(?:(?:sub-?)?totals?|sum|(?:gesamt|zwischen|end)?summe|gesamt(?:betrag)?|totaal|totale|totaux)"
TOTAL_WORD = re.compile(rf"\b{TOTAL}\b", re.IGNORECASE)
ENDS_IN_TOTAL = re.compile(rf"\b{TOTAL}\W*$", re.IGNORECASE)
TOTAL_LABEL = re.compile(
    rf"\W*(?:(?:grand|sub|overall|report|page|monthly|invoice|document)\W+)?{TOTAL}"
    r"(?:\W+(?:amount|value|due|paid|spend|invoices|payments|général|eur|gbp|usd|\d+|(?:for|of)\b.*))*\W*",
    re.IGNORECASE,
)
NOTE_OPENING = re.compile(
    r"[*†]+ ?\w+ |# |(?:notes?|source|n\.?b\.?)\W*(?::|$)|end of |page \d|\d+ (?:rows|records|lines)\b|.*:$"
    r"|(?:generated|printed|exported|created|prepared|approved|checked) (?:on|by|at|from)\b",
    re.IGNORECASE,
)
SENTENCE = re.compile(r": |^(?:\S+ ){6}")
DELIMITER = re.compile(r"[,;\t|]")
TOTAL_STEMS = ("tota", "sum", "gesamt")
CODE = re.compile(r"\S*\d\S*")
DIGIT = re.compile(r"\d")
NO_DIGITS = re.compile(r"\0[^0-9\0]*\0")


class Line(Enum):
    DATA = "data"
    NOTE = "title or note"
    TOTAL = "total"
    TOTAL_IF_SUM = "a total if it equals the sum of the lines above it, and otherwise data"
    DATA_THAT_SAYS_TOTAL = "data, with a warning if it equals the sum of some lines above it"


class LineJudge:
    def __init__(self, header: Header, columns: Sequence[Column], required: Sequence[Column]) -> None:
        def positions(among: Iterable[Column], types: Sequence[str] | None = None) -> list[int]:
            chosen = (column.name for column in among if types is None or column.type in types)
            return [header.positions[name] for name in chosen if name in header.positions]

        self._required = positions(required)
        self._dates = positions(columns, DATE_TYPES)
        self._numbers = positions(columns, NUMBER_TYPES)
        self._required_dates = positions(required, DATE_TYPES)
        self._required_values = positions(required, DATE_TYPES + NUMBER_TYPES)

    def suspects(self, rows: list[Row], width: int) -> Sequence[int]:
        """The indexes of rows that need a closer look, found a column at a time for speed."""
        if not self._required_values:
            return range(len(rows))
        found: set[int] = set()
        if set(map(len, rows)) != {width}:
            found.update(index for index, row in enumerate(rows) if len(row) != width)
            rows = [row if len(row) == width else [""] * width for row in rows]
        for position in self._required:
            cells = list(map(itemgetter(position), rows))
            if position in self._required_values:
                if NO_DIGITS.search("\0".join(["", *cells, ""])):
                    found.update(index for index, cell in enumerate(cells) if not DIGIT.search(cell))
            elif not all(map(str.strip, cells)):
                found.update(index for index, cell in enumerate(cells) if not cell.strip())
        texts = list(map("\0".join, rows))
        if _may_say_total("".join(texts)):
            found.update(index for index, text in enumerate(texts) if _may_say_total(text) and TOTAL_WORD.search(text))
        return sorted(found)

    def has_value(self, row: Row) -> bool:
        return self._has_date(row) or self._has_number(row)

    def is_complete(self, row: Row) -> bool:
        return all(row[position].strip() for position in self._required)

    def is_record(self, row: Row) -> bool:
        """Beyond doubt a line of this table."""
        dated = bool(self._required_dates) and self._has_date(row)
        return dated and self.is_complete(row) and (self._has_number(row) or not self._numbers)

    def could_be_header(self, row: Row) -> bool:
        wordy = len(self._required_values) > 1 and self.is_complete(row) and not DIGIT.search("".join(row))
        return wordy and not self._is_split_sentence(row)

    def judge(self, row: Row, *, after_gap: bool) -> Line:
        complete, dated = self.is_complete(row), self._has_date(row)
        filled, naming = titles(row), self._naming(row)
        says_total = any(TOTAL_LABEL.fullmatch(cell) for cell in filled if len(cell) < 100)
        labelled = says_total or self._hints_at_total(row)
        if complete and (dated or not self._numbers):
            return Line.DATA_THAT_SAYS_TOTAL if labelled and self._numbers else Line.DATA
        if after_gap and self._is_split_sentence(row):
            return Line.NOTE
        if says_total and self._numbers and not complete and not dated and self.has_only_label(row):
            return Line.TOTAL
        if self._has_number(row):
            bare = not complete and all(is_number(cell) or currency_named(cell) for cell in filled)
            if labelled or (bare and not naming):
                return Line.TOTAL_IF_SUM
        return Line.NOTE if not complete and not self.has_value(row) and self._is_note(filled, naming) else Line.DATA

    def has_only_label(self, row: Row) -> bool:
        """A word for "total", and no vendor, number or the like beside it."""
        return bool(TOTAL_WORD.search(" ".join(row))) and all(map(TOTAL_WORD.search, self._naming(row)))

    def _hints_at_total(self, row: Row) -> bool:
        """A word for "total" anywhere, except in a name such as Total Gas that has its number beside it."""
        naming = self._naming(row)
        others = (cell for cell in titles(row) if cell not in map(str.strip, naming[:1]) or ENDS_IN_TOTAL.search(cell))
        return self.has_only_label(row) or any(map(TOTAL_WORD.search, others))

    def _naming(self, row: Row) -> list[str]:
        return [row[each] for each in self._required if each not in self._numbers and row[each].strip()]

    def _is_note(self, filled: list[str], naming: list[str]) -> bool:
        if NOTE_OPENING.match(filled[0]) or not any(map(str.isalnum, "".join(filled))):
            return True
        if len(filled) == 1 and self._is_unsplit_record(filled[0]):
            return False
        if not self._required_values:  # a name alone may be a record that lacks its code
            return len(filled) == 1 and bool(naming) and SENTENCE.search(filled[0]) is not None
        return len(filled) == 1 and not CODE.fullmatch(filled[0]) if naming else len(filled) <= 2

    def _is_split_sentence(self, row: Row) -> bool:
        """A footnote whose commas were not quoted."""
        text = " ".join(titles(row))
        is_prose = text.endswith(".") and len(text.split()) > 5 and not DIGIT.search(text)
        return is_prose and bool(self._required_values) and all(cell[0].islower() for cell in titles(row)[1:])

    def _is_unsplit_record(self, cell: str) -> bool:
        """A whole line in quotation marks, or with another delimiter."""
        parts = [part.strip(' "') for part in DELIMITER.split(cell)]
        if not self._required_values or len(parts) < len(self._required):
            return False
        return any(map(is_date if self._required_dates else is_number, filter(DIGIT.search, parts)))

    def _has_date(self, row: Row) -> bool:
        return any(is_date(row[position]) for position in self._dates)

    def _has_number(self, row: Row) -> bool:
        return any(DIGIT.search(row[position]) and is_number(row[position]) for position in self._numbers)


def _may_say_total(text: str) -> bool:
    """Many times quicker than the pattern."""
    return any(map(text.lower().__contains__, TOTAL_STEMS))
