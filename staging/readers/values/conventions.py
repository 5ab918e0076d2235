"""A column's decimal mark or date order, decided once from all its cells."""

from collections.abc import Sequence
from datetime import UTC, datetime

from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from batchjobs.kit.language import Words
from batchjobs.kit.refusals import Refusal
from batchjobs.kit.spelling.dates import ORDERS, YEAR_LAST, parse_day, split_time
from batchjobs.kit.spelling.numbers import MARKS
from staging.readers.formats.grid import DateCell, NumberCell
from staging.readers.messages import quote
from staging.readers.numbers import parse_number

# A cell's shape has 1 for every digit but 0. Zero stays, because it shows that 0.125 has no thousands separator.
SHAPE = str.maketrans("23456789", "11111111")
MOST_REMEMBERED = 50_000


class Evidence:
    """Decides between two conventions from a column's cells. A cell that can be read under only one settles it."""

    choices: tuple[str, str]
    option: str
    when_mixed: Words
    when_open: Words

    def __init__(self, title: str) -> None:
        self.title = title
        self._examples: dict[str, str] = {}  # For each choice, this quotes a cell that allows only that choice.
        self._ambiguous = ""
        self._seen: set[str] = set()

    def observe(self, lines: Sequence[int], cells: list[str]) -> None:
        raise NotImplementedError

    def decide(self) -> str:
        if len(self._examples) == 2:
            first, second = self._examples.values()
            doubt = self.when_mixed.format(column=quote(self.title), example=first, other_example=second)
            remedy = _(
                "Correct the file, or give {option} or {other_option}, which puts the lines that do not fit in Error."
            )
        elif self._ambiguous and not self._examples:
            doubt = self.when_open.format(column=quote(self.title), example=self._ambiguous)
            remedy = _("Give {option} or {other_option}.")
        else:
            return next(iter(self._examples), self.choices[0])
        option, other_option = (f"{self.option} {choice}" for choice in self.choices)
        raise Refusal(f"{doubt} {remedy.format(option=option, other_option=other_option)}")

    def _unseen(self, texts: list[str]) -> list[str]:
        if self._seen.issuperset(texts):
            return []
        if len(self._seen) > MOST_REMEMBERED:
            self._seen.clear()
        unseen = [text for text in dict.fromkeys(texts) if text not in self._seen]
        self._seen.update(unseen)
        return unseen

    def _note_readings(self, readings: Sequence[object], line: int, cell: str) -> None:
        first, second = readings
        if first != second:
            if first and second:
                self._ambiguous = self._ambiguous or _example(cell, line)
            elif (choice := self.choices[0 if first else 1]) not in self._examples:
                self._examples[choice] = _example(cell, line)


def _example(cell: str, line: int) -> str:
    # Translators: This quotes a cell as an example. Other messages hold it as {example}.
    return _("{cell} on line {line}").format(cell=quote(cell), line=line)


class DecimalMark(Evidence):
    choices = MARKS
    option = "--decimal-mark"
    when_mixed = gettext_lazy("Column {column} mixes two decimal marks: {example} and {other_example}.")
    when_open = gettext_lazy(
        "Column {column} leaves the decimal mark open: {example} can be read in two ways, and no other line settles it."
    )

    def observe(self, lines: Sequence[int], cells: list[str]) -> None:
        # A million amounts have a few hundred shapes, and the shape is all that matters here.
        shapes = "\0".join(["" if type(cell) is NumberCell else cell for cell in cells]).translate(SHAPE).split("\0")
        for shape in self._unseen(shapes):
            index = shapes.index(shape)
            self._note_readings([parse_number(shape, mark) for mark in MARKS], lines[index], cells[index])


class DateOrder(Evidence):
    choices = ORDERS
    option = "--date-order"
    when_mixed = gettext_lazy("Column {column} mixes two date orders: {example} and {other_example}.")
    when_open = gettext_lazy(
        "Column {column} leaves the date order open: {example} can be read in two ways, and no other line settles it."
    )

    def __init__(self, title: str) -> None:
        super().__init__(title)
        self._short_dates: set[tuple[int, int]] = set()  # These are the first and last parts of dates like 26-01-15.
        self._hyphenated = False
        self._date_cells_swap: set[bool] = set()  # For the date cells, this notes whether the day could be a month.

    def observe(self, lines: Sequence[int], cells: list[str]) -> None:
        unseen = self._unseen(cells)
        first_lines = dict(zip(reversed(cells), reversed(lines), strict=True)) if unseen else {}
        for cell in unseen:
            if isinstance(cell, DateCell):
                self._date_cells_swap.add(int(cell[8:10]) <= 12)
            elif found := YEAR_LAST.search(text := split_time(cell)[0]):
                readings = [parse_day(text, order) for order in ORDERS]
                self._note_readings(readings, first_lines[cell], cell)
                if any(readings) and found.start() == 0 and len(found["year"]) == 2:
                    self._short_dates.add((int(found["first"]), int(found["year"])))
                    self._hyphenated = found["gap"] == "-"

    def decide(self) -> str:
        order = super().decide()
        if order == "dmy" and self._examples and self._year_may_be_first():
            raise Refusal(
                _(
                    "Column {column} may have the year first, as in {example}. "
                    "Save the dates with four-digit years, or give --date-order dmy if the day is first."
                ).format(column=quote(self.title), example=self._examples[order])
            )
        if self._examples and self._date_cells_swap == {True}:
            raise Refusal(
                _(
                    "Column {column} has both date cells and dates as text, such as {example}. The spreadsheet may "
                    "have swapped day and month in the date cells. "
                    "Check them, and then give --date-order dmy or --date-order mdy for the dates that are text."
                ).format(column=quote(self.title), example=self._examples[order])
            )
        return order

    def _year_may_be_first(self) -> bool:
        firsts, lasts = {first for first, _last in self._short_dates}, {last for _first, last in self._short_dates}
        this_year = datetime.now(UTC).year % 100
        if not 0 < len(firsts) <= 2 or max(firsts) > this_year + 1 or max(lasts) > 31:
            return False
        is_far_more_recent = min(firsts) >= this_year - 1 and min(lasts) < this_year - 5
        return len(firsts) < len(lasts) or (self._hyphenated and is_far_more_recent)
