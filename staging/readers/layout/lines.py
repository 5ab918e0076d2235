"""Telling data lines from totals, notes and headings, by their wording and by which cells they fill."""

import re
from collections.abc import Iterable, Sequence
from enum import Enum, auto
from operator import itemgetter

from django.utils.translation import pgettext_lazy

from batchjobs.kit.spelling.dates import is_date
from staging.readers.contract import DATE_TYPES, NUMBER_TYPES, Column
from staging.readers.currencies import currency_named
from staging.readers.formats.grid import Row
from staging.readers.layout.headers import Header, titles
from staging.readers.numbers import is_number

_TOTAL = r"(?:(?:sub-?)?(?:total(?:e?s|e)?|totaal)|suma?|soma|(?:gesamt|zwischen|end)?summe|gesamt(?:betrag)?|totaux)"
_TOTAL_STEMS = ("tota", "sum", "soma", "gesamt")
_BEFORE_TOTAL = r"(?:grand|sub|sous|overall|report|page|monthly|invoice|document)"
_GENERAL = r"général|generale?|geral|generaal"
_AFTER_TOTAL = rf"(?:amount|value|due|paid|spend|invoices|payments|{_GENERAL}|eur|gbp|usd|\d+|(?:for|of)\b.*)"
_TOTAL_LABEL = re.compile(rf"\W*(?:{_BEFORE_TOTAL}\W+)?{_TOTAL}(?:\W+{_AFTER_TOTAL})*\W*", re.IGNORECASE)
TOTAL_WORD = re.compile(rf"(?<!\w\.)\b{_TOTAL}\b(?!\.\w)", re.IGNORECASE)  # This skips names like SUM.ELEC.NORTE.
ENDS_IN_TOTAL = re.compile(rf"\b{_TOTAL}\W*$", re.IGNORECASE)
NOTE_OPENING = re.compile(
    "|".join(
        [
            r"[*†]+ ?\w+ ",  # a footnote's mark
            r"# ",
            r"(?:notes?|source|n\.?b\.?)\W*(?::|$)",
            r"end of ",
            r"page \d",
            r"\d+ (?:rows|records|lines)\b",
            r".*:$",  # a heading
            r"(?:generated|printed|exported|created|prepared|approved|checked) (?:on|by|at|from)\b",
        ]
    ),
    re.IGNORECASE,
)
SENTENCE = re.compile(r": |^(?:\S+ ){6}")  # a label with its text, or seven words
CODE = re.compile(r"\S*\d\S*")  # one word with a digit


def is_total_label(cell: str) -> bool:
    """Return whether the cell is a label such as "Total" or "Grand total for May". "Total Gas" is not one."""
    return len(cell) < 100 and bool(_TOTAL_LABEL.fullmatch(cell))


def may_say_total(text: str) -> bool:
    """Rule out most texts many times more quickly than TOTAL_WORD can."""
    return any(map(text.lower().__contains__, _TOTAL_STEMS))


DELIMITER = re.compile(r"[,;\t|]")
DIGIT = re.compile(r"\d")
GROUP_HEADING = re.compile(r".*\S \([0-9]+\)")  # This matches a group's name with the number of its lines.
CELL_WITHOUT_DIGITS = re.compile(r"\0[^0-9\0]*\0")


class Line(Enum):
    DATA = auto()
    NOTE = auto()
    TOTAL = auto()
    HEADING = auto()
    GROUP = auto()
    UNREAD = auto()
    MERGED = auto()
    TOTAL_IF_SUM = auto()  # This is a total if it equals the sum of the lines above it, and otherwise data.
    DATA_THAT_SAYS_TOTAL = auto()  # This is data, with a question if it equals the sum of some lines above it.


# These lines are skipped, each for the reason that is shown beside it.
SKIPPED = {
    Line.NOTE: pgettext_lazy("why a line is skipped", "title or note"),
    Line.TOTAL: pgettext_lazy("why a line is skipped", "total"),
    # Translators: To fill down is to repeat a value in the empty cells below it.
    Line.HEADING: pgettext_lazy("why a line is skipped", "heading, filled down"),
    Line.GROUP: pgettext_lazy("why a line is skipped", "heading of a group"),
    Line.UNREAD: pgettext_lazy("why a line is skipped", "nothing in the columns that are read"),
    Line.MERGED: pgettext_lazy("why a line is skipped", "merged with the line above"),
}


class LineJudge:
    """Decides what sort of `Line` a row is under one header. Here, a "value" is a date or a number."""

    def __init__(self, header: Header, columns: Sequence[Column], required: Sequence[Column]) -> None:
        def positions(among: Iterable[Column], types: Sequence[str] | None = None) -> list[int]:
            chosen = (column.name for column in among if types is None or column.type in types)
            return [header.positions[name] for name in chosen if name in header.positions]

        self._required = positions(required)
        is_document = any(column.carried for column in columns)
        self._of_each_line = positions(column for column in required if is_document and not column.carried)
        self._keys = self._of_each_line[:1]
        self._read = positions(columns)
        self._dates = positions(columns, DATE_TYPES)
        self._numbers = positions(columns, NUMBER_TYPES)
        self._required_dates = positions(required, DATE_TYPES)
        self._required_values = positions(required, DATE_TYPES + NUMBER_TYPES)

    def judge(self, row: Row, *, after_gap: bool) -> Line:
        if self._numbers and any(is_total_label(row[each]) for each in self._keys) and not self._has_date(row):
            return Line.TOTAL
        if self._has_all_a_row_needs(row):
            says_total = self._numbers and not self._keys and any(map(ENDS_IN_TOTAL.search, self._names(row)))
            return Line.DATA_THAT_SAYS_TOTAL if says_total else Line.DATA
        if after_gap and self._is_split_sentence(row):
            return Line.NOTE
        if self._is_plain_total(row) or self._is_sum_of_both_sides(row):
            return Line.TOTAL
        if self._is_group_heading(row):
            return Line.GROUP
        if self._has_number(row) and (self._mentions_total(row) or self._is_bare_amount(row)):
            return Line.TOTAL_IF_SUM
        if not self.is_complete(row) and not self.has_value(row) and self._reads_as_note(row):
            return Line.NOTE
        return Line.DATA if any(row[position].strip() for position in self._read) else Line.UNREAD

    def rows_to_judge(self, rows: list[Row], width: int) -> Sequence[int]:
        """Return the indexes of the rows that may not be plain data. For speed, this looks at a column at a time."""
        if not self._required_values:
            return range(len(rows))
        found: set[int] = set()
        if set(map(len, rows)) != {width}:
            found.update(index for index, row in enumerate(rows) if len(row) != width)
            rows = [row if len(row) == width else [""] * width for row in rows]
        for position in self._required:
            found.update(self._lacking(position, list(map(itemgetter(position), rows))))
        texts = list(map("\0".join, rows))
        if may_say_total("".join(texts)):
            found.update(index for index, text in enumerate(texts) if may_say_total(text) and TOTAL_WORD.search(text))
        return sorted(found)

    def has_value(self, row: Row) -> bool:
        return self._has_date(row) or self._has_number(row)

    def is_complete(self, row: Row) -> bool:
        return all(row[position].strip() for position in self._required)

    def is_record(self, row: Row) -> bool:
        """Return whether the row is beyond doubt a data line of this table."""
        dated = bool(self._required_dates) and self._has_date(row)
        return dated and self.is_complete(row) and (self._has_number(row) or not self._numbers)

    def could_be_header(self, row: Row) -> bool:
        wordy = len(self._required_values) > 1 and self.is_complete(row) and not DIGIT.search("".join(row))
        return wordy and not self._is_split_sentence(row)

    def has_only_label(self, row: Row) -> bool:
        """Return whether the row has a word for "total", and no vendor, invoice number or the like beside it."""
        return bool(TOTAL_WORD.search(" ".join(row))) and all(map(TOTAL_WORD.search, self._names(row)))

    def _lacking(self, position: int, cells: list[str]) -> list[int]:
        """Return the indexes of a required column's cells that are empty or, in a column of values, have no digit."""
        if position not in self._required_values:
            return [] if all(map(str.strip, cells)) else [index for index, cell in enumerate(cells) if not cell.strip()]
        if not CELL_WITHOUT_DIGITS.search("\0".join(["", *cells, ""])):
            return []
        return [index for index, cell in enumerate(cells) if not DIGIT.search(cell)]

    def _has_all_a_row_needs(self, row: Row) -> bool:
        """Return whether the row is complete. With amounts it needs a date too, as a total can fill the other cells."""
        if len(self._of_each_line) > 1 and all(row[position].strip() for position in self._of_each_line):
            return True  # The row fills the cells that each line of a document needs.
        return self.is_complete(row) and (self._has_date(row) or not self._numbers)

    def _is_plain_total(self, row: Row) -> bool:
        """Return whether the row is like `Total,,,30.50`, which is skipped whatever its amount is."""
        could_be_data = self.is_complete(row) or self._has_date(row) or not self._numbers
        return not could_be_data and any(map(is_total_label, titles(row))) and self.has_only_label(row)

    def _is_sum_of_both_sides(self, row: Row) -> bool:
        """Return whether the line has nothing but the same amount twice, as reports end a voucher."""
        cells = titles(row)
        return (
            bool(self._keys)
            and len(cells) == 2
            and cells == [row[each].strip() for each in self._numbers] == cells[::-1]
        )

    def _is_group_heading(self, row: Row) -> bool:
        """Return whether the row is like `North (2),,,30.50`."""
        label, *others = titles(row)
        return bool(GROUP_HEADING.fullmatch(label)) and not self.is_complete(row) and all(map(is_number, others))

    def _is_bare_amount(self, row: Row) -> bool:
        """Return whether the row is like `,,,30.50 EUR`."""
        only_money = all(is_number(cell) or currency_named(cell) for cell in titles(row))
        return only_money and not self.is_complete(row) and not self._names(row)

    def _mentions_total(self, row: Row) -> bool:
        """Return whether the row has a word for "total", other than at the start of a name such as Total Gas."""
        cells, first_name = titles(row), "".join(self._names(row)[:1]).strip()
        if any(map(is_total_label, cells)) or self.has_only_label(row):
            return True
        if self._has_date(row) and not self.is_complete(row):  # This is probably data that lacks a cell.
            return any(map(ENDS_IN_TOTAL.search, cells))
        return any((ENDS_IN_TOTAL if cell == first_name else TOTAL_WORD).search(cell) for cell in cells)

    def _reads_as_note(self, row: Row) -> bool:
        cells = titles(row)
        is_rule = not any(map(str.isalnum, "".join(cells)))  # such as a line of dashes
        if is_rule or NOTE_OPENING.match(cells[0]):
            return True
        has_name = bool(self._names(row))
        if len(cells) > 1:
            return len(cells) == 2 and not has_name and bool(self._required_values)
        if self._is_unsplit_record(cells[0]):
            return False
        if not self._required_values:  # A name alone may be a record that lacks its code.
            return has_name and bool(SENTENCE.search(cells[0]))
        return not (has_name and CODE.fullmatch(cells[0]))

    def _is_split_sentence(self, row: Row) -> bool:
        """Return whether the row is a footnote that was split into cells because its commas were not quoted."""
        text = " ".join(titles(row))
        is_prose = text.endswith(".") and len(text.split()) > 5 and not DIGIT.search(text)
        return is_prose and bool(self._required_values) and all(cell[0].islower() for cell in titles(row)[1:])

    def _is_unsplit_record(self, cell: str) -> bool:
        """Return whether the cell is a whole data line, which was in quotation marks or has another delimiter."""
        parts = [part.strip(' "') for part in DELIMITER.split(cell)]
        if not self._required_values or len(parts) < len(self._required):
            return False
        return any(map(is_date if self._required_dates else is_number, filter(DIGIT.search, parts)))

    def _names(self, row: Row) -> list[str]:
        """The required cells that are filled, other than numbers."""
        return [row[position] for position in self._required if position not in self._numbers and row[position].strip()]

    def _has_date(self, row: Row) -> bool:
        return any(is_date(row[position]) for position in self._dates)

    def _has_number(self, row: Row) -> bool:
        return any(DIGIT.search(row[position]) and is_number(row[position]) for position in self._numbers)
