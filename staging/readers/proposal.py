"""A guess at the columns, from near names and from the values. It is shown to someone, and never used as it is."""

import re
from decimal import Decimal
from difflib import SequenceMatcher
from statistics import fmean

from batchjobs.kit.spelling.dates import is_date

from .contract import DATE_TYPES, NUMBER_TYPES, Column, Proposal
from .currencies import currency_named
from .grid import Row
from .headers import HeaderMatcher, key, names_of, titles
from .lines import DIGIT
from .locate import Candidate
from .numbers import any_number, is_number
from .values import BOOLEANS

NEAR = 0.75  # the likeness of two spellings of one word
WELL = 0.6  # the share of a column's values that must fit its field
CODE_WORDS = {"number", "no", "nr", "id", "ref", "reference", "code", "account"}
# Words in a title that speak for or against any field of a type.
FOR = {"money": {"gross", "total", "including", "incl", "inc", "brutto", "ttc"}}
AGAINST = {
    "money": {"net", "netto", "ht", "vat", "tax", "excluding", "excl", "ex", "balance", "discount", "price"},
    "date": {"due", "period"},
    "identifier": {"vat", "postcode", "phone", "type"},
}
FRACTION = re.compile(r"\d[.,]\d{1,2}\b\D*$")


def lacks_header(found: Candidate, matcher: HeaderMatcher) -> bool:
    """Whether the likeliest header names no more than a line of data might, and has a date or an amount in it."""
    named = matcher.candidates(found.row).keys() - matcher.by_place
    is_named = len(named) > 1 or (found.complete and bool(named))
    has_value = any(is_date(cell) or (FRACTION.search(cell) and is_number(cell)) for cell in titles(found.row))
    return found.line > 0 and not is_named and has_value


def propose(found: Candidate, matcher: HeaderMatcher) -> Proposal:
    positions, names = matcher.candidates(found.row), names_of(found.row)
    wanted = [each for each in matcher.columns if each.name not in positions]
    rows = [row + [""] * (len(names) - len(row)) for row in found.below]
    spare = set(range(len(names))).difference(*positions.values())
    values = {position: titles([row[position] for row in rows]) for position in spare}
    scores = [
        (score, _size(column, values[position]), -position, column.name)
        for column in wanted
        for position in spare
        if (score := _score(column, found.row[position], values[position]))
    ]
    required = {column.name for column in matcher.missing(positions)}
    chosen: dict[str, int] = {}
    for *_, back, name in sorted(scores, key=lambda each: (each[3] in required, each), reverse=True):
        if name not in chosen and -back not in chosen.values():
            chosen[name] = -back
    return Proposal(
        mapping={column.name: names[chosen[column.name]] for column in wanted if column.name in chosen},
        fill_down=[name for name, position in chosen.items() if name in required and _has_headings(position, rows)],
    )


def _score(column: Column, title: str, values: list[str]) -> float:
    """Zero where the column is not to be proposed."""
    words = _words(title)
    near = max(_nearness(_words(name), words) for name in (column.name, *column.synonyms))
    fit = fmean(_fit(column, value) for value in values) if values else 0
    if _is_code(column) and values and near < NEAR:
        fit *= len(set(values)) / len(values)  # a cost centre repeats, and an invoice number hardly does
    is_enough = near >= NEAR and (fit >= WELL / 2 or not values)
    if not (is_enough or (fit >= WELL and (column.required or column.type == "currency"))):
        return 0
    if FOR.get(column.type, set()).intersection(words):
        return 2 * near + fit + 0.25
    return 2 * near + fit if AGAINST.get(column.type, set()).isdisjoint(words) else fit / 2


def _words(title: str) -> list[str]:
    return [key(word) for word in re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", title[:100]))]


def _nearness(name: list[str], title: list[str]) -> float:
    """The share of the name's words that the title has, less a little for each of its others."""
    if not name or not title:
        return 0
    likeness = [max(SequenceMatcher(None, word, other).ratio() for other in title) for word in name]
    return fmean(each if each >= NEAR else 0 for each in likeness) - 0.02 * abs(len(title) - len(name))


def _is_code(column: Column) -> bool:
    return column.type == "identifier" and not CODE_WORDS.isdisjoint(column.name.split("_"))


def _fit(column: Column, value: str) -> float:
    has_fraction = bool(FRACTION.search(value)) and is_number(value)
    if column.type in DATE_TYPES:
        return is_date(value) * (0.7 if is_number(value) else 1)
    if column.type in NUMBER_TYPES:
        return 1 if has_fraction else 0.7 * is_number(value)
    if column.type == "currency":
        return value == value.upper() and currency_named(value) is not None
    if column.type == "boolean":
        return value.casefold() in BOOLEANS
    if has_fraction or currency_named(value) or (is_date(value) and not value.isdigit()):
        return 0
    if _is_code(column):
        return 1 if DIGIT.search(value) and len(value.split()) < 3 else 0.3
    return 0.4 if value.isdigit() or len(value) == 1 else 0.7 if DIGIT.search(value) else 1


def _size(column: Column, values: list[str]) -> Decimal:
    """Of net, tax and gross, the largest is what is owed."""
    amounts = [value for value in values if column.type == "money" and FRACTION.search(value)]
    return sum((abs(any_number(value)) for value in amounts), Decimal(0))


def _has_headings(position: int, rows: list[Row]) -> bool:
    """Whether the column is filled on the first line, and empty on most of those that have other cells."""
    full = [row for row in rows if len(titles(row)) > 1]
    return bool(rows and rows[0][position].strip()) and sum(not row[position].strip() for row in full) * 2 > len(full)
