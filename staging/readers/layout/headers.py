"""Which cell of a header row belongs to which field."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import combinations

from django.utils.translation import gettext as _

from batchjobs.kit.refusals import Refusal
from staging.readers.contract import NUMBER_TYPES, Column
from staging.readers.currencies import currency_named
from staging.readers.formats.grid import Row
from staging.readers.messages import Questions, quote, quote_all

PLACE = re.compile(r"#[1-9][0-9]{0,5}")
CODES_THAT_ARE_WORDS = {"all", "top", "try", "cup", "pen", "mad", "gel", "mop", "rub", "bob", "sos", "std"}


@dataclass(frozen=True)
class Header:
    line: int  # This is 0 if the file has no header.
    cells: Row
    positions: dict[str, int]  # The keys are field names.
    currency: str  # This is the currency in the money column's title, as in "Amount (£)".

    @cached_property
    def named_width(self) -> int:
        return max([*self.positions.values(), *(index for index, cell in enumerate(self.cells) if cell.strip())]) + 1

    @cached_property
    def names(self) -> list[str]:
        return names_of(self.cells)

    @cached_property
    def unread(self) -> list[int]:
        return sorted(set(range(len(self.cells))) - set(self.positions.values()))

    def title(self, column: Column) -> str:
        position = self.positions.get(column.name)
        return column.name if position is None else self.names[position]


def names_of(row: Row) -> list[str]:
    """Return the name by which options refer to each column: its title, or #N if the title is empty or repeated."""
    uses = Counter(titles(row))
    return [cell.strip() if uses[cell.strip()] == 1 else f"#{place}" for place, cell in enumerate(row, start=1)]


def positions_named(name: str, row: Row) -> list[int]:
    """Return the positions of the columns that an option means by a title or by #N."""
    if exact := [position for position, cell in enumerate(row) if cell.strip() == name]:
        return exact
    if PLACE.fullmatch(name):
        return [int(name[1:]) - 1] if int(name[1:]) <= len(row) else []
    return [position for position, cell in enumerate(row) if key(name) and key(name) in _keys(cell, False)]


def position_named(name: str, header: Header, option: str = "") -> int:
    """Return the position of the one column that an option names or, if there is no option, a known export."""
    if len(found := positions_named(name.strip(), header.cells)) != 1:
        if option:
            need = _("{option} needs one column {column}.").format(option=option, column=quote(name))
        else:
            need = _("The export needs one column {column}.").format(column=quote(name))
        raise Questions([" ".join([need, _("The file has: {columns}.").format(columns=quote_all(header.names))])])
    return found[0]


def titles(row: Row) -> list[str]:
    return [cell.strip() for cell in row if cell.strip()]


def key(title: str) -> str:
    """A title without case, accents, spacing or punctuation, and with "No." spelled out."""
    return re.sub(r"(no|nr|num|nbr)$", "number", _letters(title))


def words_of(title: str) -> list[str]:
    """The keys of a title's words. CamelCase is split too."""
    return [key(word) for word in re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", title[:100]))]


def _letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKD", text).casefold())


def split_currency(title: str) -> tuple[str, str]:
    """Split a title such as "Amount in EUR" into the rest of the title and the currency's code."""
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
            raise Refusal(
                _("--map names {names}, which is not a field. The fields: {fields}.").format(
                    names=quote_all(unknown), fields=", ".join(names)
                )
            )
        self.mapping = {field: title.strip() for field, title in mapping.items()}
        self.required = [column for column in columns if column.required and column.type != "currency"]
        for column in self.required:
            if self.mapping.get(column.name) == "":
                raise Refusal(
                    # Translators: Keep the options as they are, with COLUMN, VALUE and none.
                    _("{field} is required. Name its column with --map {field}=COLUMN.").format(field=column.name)
                )
        self.columns = [column for column in columns if self.mapping.get(column.name) != ""]
        self.by_place = {field for field, title in self.mapping.items() if PLACE.fullmatch(title)}
        self._own = {
            column.name: "" if column.name in self.by_place else key(self.mapping.get(column.name, column.name))
            for column in self.columns
        }
        self._synonyms = {
            column.name: set() if column.name in mapping else set(map(key, column.synonyms)) for column in self.columns
        }
        keys = set(self._own.values()).union(*self._synonyms.values()) - {""}
        self._any_title = re.compile("|".join(each.removesuffix("number") or "n" for each in keys))

    def may_be_header(self, row: Row) -> bool:
        """Return False for most data lines, much more quickly than `candidates` could."""
        return bool(self.by_place or self._any_title.search(_letters("".join(row))))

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
        mapped = positions_named(self.mapping[column.name], row) if column.name in self.mapping else []
        return mapped or _matching(column, row, {self._own[column.name]} - {""})

    def is_complete(self, found: Mapping[str, object]) -> bool:
        return bool(found) and all(column.name in found for column in self.required)

    def header(self, line: int, row: Row) -> Header:
        found = self.candidates(row)
        if asked := list(self.questions(found, row)):
            raise Questions(asked)
        chosen = {field: positions[0] for field, positions in found.items()}
        money = [
            row[chosen[column.name]] for column in self.columns if column.type == "money" and column.name in chosen
        ]
        return Header(line, row, chosen, split_currency(money[0])[1] if money else "")

    def missing(self, found: Mapping[str, object]) -> list[Column]:
        needed = [each for each in self.columns if each in self.required or each.name in self.mapping]
        return [column for column in needed or ([] if found else self.columns) if column.name not in found]

    def questions(self, found: Mapping[str, list[int]], row: Row) -> Iterator[str]:
        """Yield a question for each column that is missing, ambiguous, or taken for two fields that conflict."""
        names = names_of(row)
        if missing := [column.name for column in self.missing(found)]:
            wanted = (
                f"{each} ({quote(self.mapping[each])})" if self.mapping.get(each, each) != each else each
                for each in missing
            )
            yield _("The file has no column for {fields}. Columns found: {columns}.").format(
                fields=", ".join(wanted), columns=quote_all(titles(row))
            )
        for field, positions in found.items():
            if len(positions) > 1:
                yield _("More than one column could be {field}: {columns}.").format(
                    field=field, columns=quote_all(row[each] for each in positions)
                )
        for one, other in combinations([column for column in self.columns if len(found.get(column.name, ())) == 1], 2):
            if found[one.name] != found[other.name]:
                continue
            name = names[found[one.name][0]]
            if one.name not in self.mapping and other.name not in self.mapping:
                yield _("Column {column} could be {field} or {other_field}. Say which with --map.").format(
                    column=quote(name), field=one.name, other_field=other.name
                )
            elif "text" not in (one.type, other.type) and (one.type in NUMBER_TYPES) != (other.type in NUMBER_TYPES):
                yield (
                    _(
                        "Column {column} cannot be both {field} and {other_field}. "
                        "Choose another column for one of them."
                    ).format(column=quote(name), field=one.name, other_field=other.name)
                )


def _matching(column: Column, row: Row, keys: set[str]) -> list[int]:
    is_money = column.type == "money"
    return [position for position, cell in enumerate(row) if not keys.isdisjoint(_keys(cell, is_money))]


def _casts_doubt(synonym: str, column: Column) -> bool:
    """Return whether a synonym rivals the field's own title. "Gross" does, because "Amount" may be the net amount."""
    is_vague = "_" not in column.name and (column.required or column.type == "money")
    return is_vague and key(synonym) != key(column.name + " name")
