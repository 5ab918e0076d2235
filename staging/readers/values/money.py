"""Amounts and their currencies, which can only be read together."""

import re
from collections.abc import Mapping
from decimal import Decimal
from functools import partial
from typing import Any

from django.utils.translation import gettext as _

from batchjobs.kit.refusals import Refusal
from batchjobs.kit.spelling.numbers import Number
from staging.readers.contract import NONE, Column, Problem, ReadOptions
from staging.readers.currencies import VAGUE_SIGNS, currency_digits, currency_named, may_stand_for
from staging.readers.layout.block import Block
from staging.readers.messages import Unreadable, quote
from staging.readers.numbers import fit, plain_pattern, read_number
from staging.readers.values.cells import Problems, read_cell
from staging.readers.values.signs import apply_sign, distrust_other_side


class MoneyReader:
    def __init__(
        self, amount: Column, currency: Column | None, mark: str, options: ReadOptions, *, negated: bool
    ) -> None:
        self._amount = amount
        self._currency = currency
        self._mark = mark
        self._sign = "" if options.sign == NONE else options.sign
        self._factor = Decimal(options.scale or 1) * (-1 if negated else 1)
        self._given = currency_named(options.currency)
        self._fallback = currency_named(options.fallback_currency)
        if currency and currency.carried:  # Another line of the document may name the currency.
            self._given = self._fallback = None
        self._currencies_seen: set[str] = set()

    def read(self, block: Block, problems: Problems) -> tuple[list[Any], list[Any]]:
        cells = block.cells(self._amount)
        currency_cells = block.cells(self._currency) if self._currency else [""] * len(cells)
        plain_codes = {cell: self._plain_code(cell, block.header.currency) for cell in set(currency_cells)}
        codes = list(map(plain_codes.__getitem__, currency_cells))
        empty = [] if self._amount.required else [index for index, cell in enumerate(cells) if not cell]
        for index in empty:
            cells[index] = "0"
        odd = self._odd_rows(cells, codes) if self._factor == 1 else sorted(set(range(len(cells))) - set(empty))
        for index in odd:
            cells[index] = "0"
        amounts: list[Decimal | None] = list(map(Decimal, cells))
        for index in empty:
            amounts[index] = None
        for index in odd:
            amounts[index], codes[index] = self._read_row(block, index, currency_cells[index], problems)
        if self._sign:
            apply_sign(self._sign, self._amount, block, amounts, problems)
        distrust_other_side(self._amount, block, amounts, problems)
        if self._currency is None:
            self._refuse_several(block, codes)
        return amounts, codes

    def _refuse_several(self, block: Block, codes: list[str | None]) -> None:
        self._currencies_seen.update(filter(None, codes))
        if len(self._currencies_seen) > 1:
            raise Refusal(
                _(
                    "Column {column} mixes currencies, but these rows have no field to keep a currency in. "
                    "Split the file by currency."
                ).format(column=quote(block.header.title(self._amount)))
            )

    def _plain_code(self, currency_cell: str, in_header: str) -> str | None:
        """Return the currency of an amount without a symbol: "" if it needs none, None if it lacks one or has two."""
        code = currency_named(currency_cell) if currency_cell.strip() else self._given or in_header or self._fallback
        if in_header not in ("", code):
            return None
        is_needed = self._currency and (currency_cell.strip() or not self._currency.carried)
        return code if is_needed else code or ""

    def _odd_rows(self, cells: list[str], codes: list[str | None]) -> list[int]:
        """Return the indexes of the rows that Decimal() alone cannot read."""
        patterns = {
            code: plain_pattern(self._amount, self._mark, self._places(code)) for code in set(codes) if code is not None
        }
        if None not in codes and len(distinct := set(patterns.values())) == 1:
            all_plain = re.compile(rf"(?:{distinct.pop().pattern}\0)*+")
            if all_plain.fullmatch("\0".join(cells) + "\0"):
                return []
        return [index for index, code in enumerate(codes) if code is None or not patterns[code].fullmatch(cells[index])]

    def _places(self, code: str | None) -> int | None:
        limits = (currency_digits(code or ""), self._amount.decimal_places)
        return min((limit for limit in limits if limit is not None), default=None)

    def _read_row(
        self, block: Block, index: int, currency_cell: str, problems: Problems
    ) -> tuple[Decimal | None, str | None]:
        number: Number | None = read_cell(block, index, self._amount, problems, self._number)
        symbol = number.symbol if number else ""
        signed = currency_named(symbol) if symbol else None
        if currency_cell.strip() in VAGUE_SIGNS and self._given and may_stand_for(currency_cell.strip(), self._given):
            code: str | None = self._given
        elif self._currency and currency_cell.strip():
            code = read_cell(block, index, self._currency, problems, read_currency)
        else:
            code = self._given or block.header.currency or signed or self._fallback
            if code is None and self._currency and not self._currency.carried and (number or self._amount.required):
                problems.setdefault(index, []).append(self._no_currency(block, self._currency))
        if number is None:
            return None, code
        check = partial(self._checked, number.value * self._factor or Decimal(0), code, signed, block.header.currency)
        return read_cell(block, index, self._amount, problems, check), code

    def _number(self, cell: str) -> Number:
        return read_number(cell, self._mark)

    def _checked(self, value: Decimal, code: str | None, signed: str | None, in_header: str, cell: str) -> Decimal:
        for marked in (signed, in_header):
            if code and marked and marked != code:
                raise Unreadable(
                    _(
                        "Column {column} holds {cell}, which is in {marked_currency}, but the line's currency is "
                        "{currency}."
                    ),
                    marked_currency=marked,
                    currency=code,
                )
        return fit(value, cell, self._amount, self._places(code), code)

    def _no_currency(self, block: Block, column: Column) -> Problem:
        if column.name in block.header.positions:
            cause = _("Column {column} is empty, so the line has no currency.").format(
                column=quote(block.header.title(column))
            )
        else:
            cause = _("The file has no currency column, so the line has no currency.")
        return Problem(column.name, "", " ".join([cause, _("Fill it in, or give the import one.")]))


def read_currency(cell: str) -> str:
    code = currency_named(cell)
    if code is None:
        raise Unreadable(_("Column {column} holds {cell}, which is not a currency code such as EUR."))
    return code


def read_currencies(block: Block, column: Column, options: ReadOptions, problems: Problems) -> list[Any]:
    """Read the currency column of a kind that has no amounts."""
    default = currency_named(options.currency or options.fallback_currency)
    return [
        default if default and not cell.strip() else read_cell(block, index, column, problems, read_currency)
        for index, cell in enumerate(block.cells(column))
    ]


def read_amounts(
    readers: Mapping[Column, MoneyReader], block: Block, problems: Problems
) -> tuple[dict[str, list[Any]], list[Any]]:
    """Return the amounts by field, and each line's currency. A journal's debit and credit share one currency."""
    present = [column for column in readers if column.name in block.header.positions] or list(readers)[:1]
    amounts: dict[str, list[Any]] = {
        column.name: [None] * len(block.rows) for column in readers if column not in present
    }
    codes: list[Any] = []
    for column in present:
        amounts[column.name], found = readers[column].read(block, problems)
        codes = [earlier or code for earlier, code in zip(codes, found, strict=True)] if codes else found
    if len(present) > 1:
        problems |= {index: list(dict.fromkeys(each)) for index, each in problems.items()}
    return amounts, codes
