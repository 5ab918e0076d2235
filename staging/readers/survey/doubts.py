"""Checks for further signs that a file's amounts may not be the ones to post.

Each doubt is a question, because an inbox has nobody to read a warning. An option that the user gave is an answer.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import chain, combinations

from django.utils.text import format_lazy
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from staging.readers.contract import NONE, Column, ReadOptions, Skipped
from staging.readers.currencies import currency_named, may_stand_for
from staging.readers.formats.grid import NumberCell
from staging.readers.layout.block import Block, Check, Question
from staging.readers.layout.headers import Header, titles, words_of
from staging.readers.messages import Warnings, flag, quote
from staging.readers.numbers import any_number, parse_number
from staging.readers.values.signs import MOST_VALUES, names_document_types

SCALED = re.compile(
    r"(?<![\d,.])000s?\b|[£€$] ?(?:k|m|bn)\b|thousands|millions|\b[kt](?:eur|usd|gbp|chf)\b|\b[kt]€|\btsd\b|milliers"
    r"|(?<![a-z])(?:cents?|centimes|c[eé]ntimos|centavos|centesimi|pence|minor)(?![a-z])",
    re.IGNORECASE,
)
STATES_UNIT = re.compile(
    r"\b(?:in|en|em|currency|währung|devise|moneda|valuta|moeda)\b:? +(?:\| )?(\S+)", re.IGNORECASE
)
PADDED = re.compile(r"[-+]?0[0-9]{6,}[-+]?")
VOID = re.compile(r"void(?:ed)?|cancell?ed|deleted|rejected|draft|storniert|annul[eé]e?|ann?ull?a[dt][ao]|geannuleerd")
VAGUE_SIGN = re.compile(r"[$¥]|[kK][rR]")
GROSS_WORDS = {"gross", "total", "totale", "totaal", "including", "incl", "inc", "brutto", "bruto", "ttc"}
STATUS_WORDS = {"status", "state", "statut", "etat", "estado", "stato", "situacao", "situacion"}
CURRENCY_WORDS = {"currency", "ccy", "wahrung", "devise", "moneda", "divisa", "munt", "moeda"}
LINES_TRIED = 100
MOST_COLUMNS_PAIRED = 30


class Doubts(Check):
    def __init__(
        self, amounts: Sequence[Column], columns: Sequence[Column], options: ReadOptions, warnings: Warnings
    ) -> None:
        self._amounts, self._options, self._warnings = amounts, options, warnings
        self._currency = next((column for column in columns if column.type == "currency"), None)
        self._header: Header | None = None
        self._statuses: list[int] = []
        self._asked: dict[object, Question] = {}  # The keys are topics, so each question is asked only once.

    def observe(self, block: Block) -> None:
        if block.header is not self._header:
            self._header = block.header
            self._statuses = [each for each in block.header.unread if len(set(block.at(each))) <= MOST_VALUES]
            self._doubt_unit(block)
            if len(self._amounts) == 1:
                self._doubt_net(block, self._amounts[0])
        if NONE not in self._options.skip:
            self._doubt_void_lines(block)
        if self._currency and self._currency.name not in block.header.positions:
            self._doubt_unread_currencies(block, self._currency)
        for amount in self._amounts:
            self._doubt_currency_marks(block, amount)

    def observe_titles(self, above: Iterable[Skipped]) -> None:
        """Look above the header for a title such as "All amounts in thousands of USD"."""
        for line, _reason, text in above:
            units = [word.strip(".,;:()") for word in STATES_UNIT.findall(text)]
            if any(map(SCALED.match, units)) or re.search(r"[£€$] ?'?000", text):
                self._ask_for_scale(
                    _("The title on line {line} says {text}, so the amounts may be in cents or thousands.").format(
                        line=line, text=quote(text)
                    )
                )
            if self._header and not (self._currency and self._currency.name in self._header.positions):
                for unit in units:
                    if currency_named(unit) and not unit.istitle():
                        self._doubt_currency(unit, line, self._header)

    def questions(self) -> Iterable[Question]:
        return self._asked.values()

    def _ask(self, topic: object, text: str, field: str = "") -> None:
        self._asked.setdefault(topic, Question(text, field))

    def _doubt_unit(self, block: Block) -> None:
        for amount in self._amounts:
            title, cells = block.header.title(amount), titles(block.cells(amount))
            if SCALED.search(title) or (cells and all(map(PADDED.fullmatch, cells))):
                self._ask_for_scale(
                    _("Column {column} holds {cell}, so the amounts may be in cents or thousands.").format(
                        column=quote(title), cell=quote("".join(cells[:1]))
                    )
                )

    def _ask_for_scale(self, evidence: str) -> None:
        if not self._options.scale:
            self._ask("scale", " ".join([evidence, _("Give --scale to say which.")]))

    def _doubt_net(self, block: Block, amount: Column) -> None:
        if amount.name in self._options.mapped_by_user or self._options.export.name:
            return
        if gross := next(_gross_columns(block, amount), ""):
            self._ask(
                "net",
                _(
                    # Translators: Keep the options as they are, with COLUMN, VALUE and none.
                    "Column {column} may be without tax, since {other_column} is larger by about that much. "
                    "Say which is to be posted with --map {field}=COLUMN."
                ).format(column=quote(block.header.title(amount)), other_column=quote(gross), field=amount.name),
                amount.name,
            )

    def _doubt_void_lines(self, block: Block) -> None:
        for position in self._statuses:
            name, cells = block.header.names[position], block.at(position)
            patterns = [VOID.search if STATUS_WORDS.intersection(words_of(name)) else VOID.fullmatch]
            if self._options.clues.other_documents and names_document_types(name):
                patterns.append(self._options.clues.other_documents.search)
            for void in sorted(cell for cell in set(cells) if any(says(cell.strip().lower()) for says in patterns)):
                self._ask(
                    (name, void.strip().lower()),
                    _(
                        # Translators: Keep the options as they are, with COLUMN, VALUE and none.
                        "Column {column} says {cell}, as on line {line}. "
                        "Leave those lines out with {option}, or give --skip none to post them."
                    ).format(
                        column=quote(name),
                        cell=quote(void),
                        line=block.lines[cells.index(void)],
                        option=flag("skip", f"{name}={void.strip()}"),
                    ),
                )

    def _doubt_unread_currencies(self, block: Block, column: Column) -> None:
        assumed = currency_named(self._options.currency or block.header.currency or self._options.fallback_currency)
        for position in block.header.unread:
            name, cells = block.header.names[position], filter(None, (row[position].strip() for row in block.rows))
            is_titled = not (self._options.currency or CURRENCY_WORDS.isdisjoint(words_of(name)))
            if not (_is_currency(first := next(cells, "")) or (is_titled and first.isalpha())):
                continue
            found = {first, *cells}
            if (others := sorted(cell for cell in found if currency_named(cell) != assumed)) and (
                is_titled or all(map(_is_currency, found))
            ):
                # Translators: Keep the options as they are, with COLUMN, VALUE and none.
                remedy = _("Give --map {field}=COLUMN if so, or else --map {field}= to leave it unread.").format(
                    field=column.name
                )
                if not currency_named(others[0]):
                    remedy = _("That is no currency code, so give the right one with --currency.")
                text = _("Column {column} holds {cell}, and may say which currency the amounts are in.").format(
                    column=quote(name), cell=quote(others[0])
                )
                self._ask(("currencies", name), f"{text} {remedy}")

    def _doubt_currency_marks(self, block: Block, amount: Column) -> None:
        """Check that a sign such as $ beside an amount, or in its number format, fits the currency that is assumed."""
        cells = block.cells(amount)
        if not (VAGUE_SIGN.search("".join(cells)) or NumberCell in set(map(type, cells))):
            return
        has_column = self._currency is not None and self._currency.name in block.header.positions
        stated = block.cells(self._currency) if self._currency else [""] * len(cells)
        for line, cell, own in zip(block.lines, cells, stated, strict=True):
            if own.strip() or (has_column and self._currency and self._currency.carried):
                continue
            if isinstance(cell, NumberCell):
                self._doubt_currency(cell.shown_as, line, block.header)
            elif (number := parse_number(cell, ".") or parse_number(cell, ",")) and not currency_named(number.symbol):
                self._doubt_currency(number.symbol, line, block.header)

    def _doubt_currency(self, mark: str, line: int, header: Header) -> None:
        code = self._options.currency or header.currency or self._options.fallback_currency
        if not (mark and code) or may_stand_for(mark.upper(), currency_named(code) or ""):
            return
        if self._options.currency:
            # This is lazy because it is made for every line, and only the first is shown.
            warning = gettext_lazy("The file shows amounts as {symbol}. They were read as {currency}.")
            self._warnings.on_lines(mark, format_lazy(warning, symbol=mark, currency=code), [line])
        elif ("mark", mark) not in self._asked:
            text = _(
                "Line {line} shows amounts as {symbol}, but they would be read as {currency}. "
                "Say which with --currency."
            ).format(line=line, symbol=mark, currency=code)
            self._ask(("mark", mark), text)


def _is_currency(cell: str) -> bool:
    return cell == cell.upper() and currency_named(cell) is not None  # "All" is a word, and ALL is Albania's lek.


def _gross_columns(block: Block, amount: Column) -> Iterator[str]:
    """Yield the unread columns that seem to be the amount plus tax, by their title or by columns that hold the tax."""
    rows = block.rows[:LINES_TRIED]
    nets = [abs(any_number(cell)) for cell in block.cells(amount)[:LINES_TRIED]]
    numbers = {each: [abs(any_number(row[each])) for row in rows] for each in block.header.unread}
    for position, grosses in numbers.items():
        taxes = [gross - net for gross, net in zip(grosses, nets, strict=True)]
        plausible = sum(0 <= tax * 2 <= net for tax, net in zip(taxes, nets, strict=True))
        if max(taxes) <= 0 or plausible < 0.9 * len(rows):
            continue
        others = [each for other, each in numbers.items() if other != position and any(each)][:MOST_COLUMNS_PAIRED]
        adds_up = (
            all(abs(tax - sum(parts)) < Decimal("0.02") for tax, *parts in zip(taxes, *columns, strict=True))
            for columns in chain(combinations(others, 1), combinations(others, 2))
        )
        if GROSS_WORDS.intersection(words_of(block.header.names[position])) or any(adds_up):
            yield block.header.names[position]


class VoucherNumbers(Check):
    """Asks about a column of voucher numbers that is 0 or empty throughout, which would make all lines one voucher."""

    def __init__(self, number: Column) -> None:
        self._number, self._title = number, ""
        self._has_numbers = False

    def observe(self, block: Block) -> None:
        if not self._has_numbers:
            self._title = block.header.title(self._number)
            self._has_numbers = bool("".join(block.cells(self._number)).strip("0 "))

    def questions(self) -> Iterator[Question]:
        if self._title and not self._has_numbers:
            text = _(
                "Column {column} is 0 or empty on every line, so it cannot tell one voucher from the next."
            ).format(column=quote(self._title))
            yield Question(text, self._number.name)


class NegativeCredits(Check):
    """Detects a file that writes every credit with a minus. Read as written, none of its vouchers could balance."""

    def __init__(self, debit: Column, credit: Column) -> None:
        self._debit, self._credit = debit, credit
        self._has_negative_credits = self._is_ruled_out = False

    def observe(self, block: Block) -> None:
        if not self._is_ruled_out:
            debits, credits = (list(map(any_number, block.cells(side))) for side in (self._debit, self._credit))
            self._is_ruled_out = min(debits) < 0 or max(credits) > 0
            self._has_negative_credits |= min(credits) < 0

    @property
    def are_all_negative(self) -> bool:
        return self._has_negative_credits and not self._is_ruled_out
