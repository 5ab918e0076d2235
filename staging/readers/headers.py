"""Which cell of a header row belongs to which field."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations

from batchjobs.kit.refusals import Refusal

from .contract import NUMBER_TYPES, Column
from .currencies import currency_named
from .grid import Row
from .messages import quote, quote_all

CODES_THAT_ARE_WORDS = {"all", "top", "try", "cup", "pen", "mad", "gel", "mop", "rub", "bob", "sos", "std"}


@dataclass(frozen=True)
class Header:
    line: int
    cells: Row
    positions: dict[str, int]  # by field
    currency: str  # stated by the money column's header, as in "Amount (£)"

    @property
    def named_width(self) -> int:
        return max(index for index, cell in enumerate(self.cells) if cell.strip()) + 1

    def title(self, column: Column) -> str:
        position = self.positions.get(column.name)
        return column.name if position is None else self.cells[position].strip()


def titles(row: Row) -> list[str]:
    return [cell.strip() for cell in row if cell.strip()]


def key(title: str) -> str:
    """A title without case, accents, spacing or punctuation, and with "No." spelled out."""
    return re.sub(r"(no|nr|num|nbr)$", "number", _letters(title))


def _letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKD", text).casefold())


def split_currency(title: str) -> tuple[str, str]:
    """A title such as "Amount in EUR" as ("Amount", "EUR")."""
    for found in re.finditer(r"(?:\bin[ _]+)?([£€₹]|(?<![^\W_])[A-Za-z]{3}(?![^\W_]))", title):
        if found[1].lower() not in CODES_THAT_ARE_WORDS and (code := currency_named(found[1])):
            return title[: found.start()] + title[found.end() :], code
    return title, ""


@lru_cache(maxsize=1024)
def _keys(title: str, is_money: bool) -> frozenset[str]:
    bare = split_currency(title)[0] if is_money else title
    return frozenset({key(title), key(bare), key(title.replace("#", "number"))})


class HeaderMatcher:
    def __init__(self, columns: Sequence[Column], mapping: Mapping[str, str]) -> None:
        names = [column.name for column in columns]
        if unknown := [field for field in mapping if field not in names]:
            raise Refusal(f"--map names {quote_all(unknown)}, which is not a field. The fields: {', '.join(names)}.")
        self.mapping = {field: title.strip() for field, title in mapping.items()}
        self.required = [column for column in columns if column.required and column.type != "currency"]
        for column in self.required:
            if self.mapping.get(column.name) == "":
                raise Refusal(f"{column.name} is required. Name its column with --map {column.name}=COLUMN.")
        self.columns = [column for column in columns if self.mapping.get(column.name) != ""]
        self._own = {column.name: key(self.mapping.get(column.name, column.name)) for column in self.columns}
        self._synonyms = {
            column.name: set() if column.name in mapping else set(map(key, column.synonyms)) for column in self.columns
        }
        keys = set(self._own.values()).union(*self._synonyms.values())
        self._any_title = re.compile("|".join(each.removesuffix("number") or "n" for each in keys))

    def may_be_header(self, row: Row) -> bool:
        """A quick test that most data lines fail."""
        return self._any_title.search(_letters("".join(row))) is not None

    def candidates(self, row: Row) -> dict[str, list[int]]:
        """The positions that could be each field, for the fields that have any."""
        named = {column.name: self._named(column, row) for column in self.columns}
        taken = {position for positions in named.values() for position in positions}
        found = {}
        for column in self.columns:
            rivals = [each for each in _matching(column, row, self._synonyms[column.name]) if each not in taken]
            if named[column.name]:
                rivals = [each for each in rivals if _casts_doubt(row[each], column)]
            if positions := sorted(named[column.name] + rivals):
                found[column.name] = positions
        return found

    def _named(self, column: Column, row: Row) -> list[int]:
        exact = [position for position, cell in enumerate(row) if cell.strip() == self.mapping.get(column.name)]
        return exact or _matching(column, row, {self._own[column.name]} - {""})

    def is_complete(self, found: Mapping[str, object]) -> bool:
        return bool(found) and all(column.name in found for column in self.required)

    def header(self, line: int, row: Row) -> Header:
        found = self.candidates(row)
        self._refuse_missing(found, row)
        for field, positions in found.items():
            self._refuse_rivals(field, [row[position].strip() for position in positions], line, row)
        chosen = {field: positions[0] for field, positions in found.items()}
        for field, position in chosen.items():
            sharing = [other for other in chosen if chosen[other] == position and other not in self.mapping]
            if len(sharing) > 1:
                raise Refusal(
                    f"Column {quote(row[position])} could be {' or '.join(sharing)}. "
                    f'Say which, as in --map "{field}={row[position].strip()}".',
                    headers=titles(row),
                )
        self._refuse_two_meanings(chosen, row)
        money = [
            row[chosen[column.name]] for column in self.columns if column.type == "money" and column.name in chosen
        ]
        return Header(line, row, chosen, split_currency(money[0])[1] if money else "")

    def _refuse_two_meanings(self, chosen: Mapping[str, int], row: Row) -> None:
        """Two dates may share a column, and a text may repeat any. But an amount is no invoice number, nor a date."""
        typed = [column for column in self.columns if column.name in chosen and column.type != "text"]
        for one, other in combinations(typed, 2):
            if chosen[one.name] == chosen[other.name] and (one.type in NUMBER_TYPES) != (other.type in NUMBER_TYPES):
                raise Refusal(
                    f"Column {quote(row[chosen[one.name]])} cannot be both {one.name} and {other.name}. "
                    "Choose another column for one of them.",
                    headers=titles(row),
                )

    def _refuse_missing(self, found: Mapping[str, object], row: Row) -> None:
        needed = [each.name for each in self.columns if each in self.required or each.name in self.mapping]
        missing = [field for field in needed or ([] if found else list(self._own)) if field not in found]
        if missing:
            names = [f"{field} ({quote(self.mapping[field])})" if field in self.mapping else field for field in missing]
            raise Refusal(
                f"The file has no column for {', '.join(names)}. Columns found: {quote_all(titles(row))}. "
                f"Name the right one with --map {missing[0]}=COLUMN.",
                headers=titles(row),
            )

    def _refuse_rivals(self, field: str, rivals: list[str], line: int, row: Row) -> None:
        if len(rivals) > 1:
            remedy = f'Say which, as in --map "{field}={rivals[0]}".'
            if len(set(rivals)) == 1:
                remedy = f"Rename one of them in the file, so that --map {field}=COLUMN can tell them apart."
            message = f"More than one column on line {line} could be {field}: {quote_all(rivals)}. {remedy}"
            raise Refusal(message, headers=titles(row))


def _matching(column: Column, row: Row, keys: set[str]) -> list[int]:
    is_money = column.type == "money"
    return [position for position, cell in enumerate(row) if not keys.isdisjoint(_keys(cell, is_money))]


def _casts_doubt(synonym: str, column: Column) -> bool:
    """Beside "Date", "Invoice date" says what it is. Beside "Gross", "Amount" does not: it may be the net."""
    is_vague = "_" not in column.name and (column.required or column.type == "money")
    return is_vague and key(synonym) != key(column.name + " name")
