"""A column that gives the amounts their sign: finding one that nobody named, and heeding one that `--sign` names."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from django.utils.translation import gettext as _

from staging.readers.contract import Column, Problem, ReadOptions
from staging.readers.layout.block import Block, Check, Question
from staging.readers.layout.headers import Header, key, position_named, words_of
from staging.readers.messages import Warnings, quote, quote_all
from staging.readers.numbers import is_number
from staging.readers.values.cells import Problems

MOST_VALUES = 12  # A column with more distinct values than this is not a column of signs.


def _words(text: str) -> frozenset[str]:
    return frozenset(map(_word, text.split(",")))


def _word(cell: str) -> str:
    """Return the cell in the form in which --sign compares values. A leading minus, as in -1, is kept."""
    text = cell.strip().replace("−", "-")
    return ("-" if text.startswith("-") else "") + key(text) if key(text) else text


DEBITS = _words("d,dr,db,deb,debit,debits,dbit,debet,debito,s,soll,debe,dare,af,cargo,wn")
CREDITS = _words("c,cr,cre,cred,credit,credits,crdt,credito,k,kredit,h,haben,haber,a,avere,bij,abono,ma")
CREDIT_NOTES = _words(
    "credit,credit note,credit memo,creditnota,creditfactuur,cn,crn,cm,nc,refund,gutschrift,storno,stornorechnung,"
    "rechnungskorrektur,avoir,note de crédit,abono,nota de abono,nota de crédito,nota di credito,nota credito,"
    "factura rectificativa,vendor credit,supplier credit,bill credit,bill credit note,purchase credit,"
    "accpaycredit,td04,-"
)
# In a column of any title, single letters count only as one of these pairs.
PAIRS = [_words(pair) for pair in ("d,c", "s,h", "d,h", "d,a", "d,k", "+,-", "1,-1")]
TITLES = _words(
    "sign,side,sens,signe,signo,segno,sinal,teken,vorzeichen,dc,cd,sh,dh,drcr,crdr,shkzg,cdtdbtind,+/-,"
    "is credit,credit flag,credit indicator,dc indicator,sh kennzeichen,natureza"
)
TYPE_WORDS = _words("type,tipo,typ,art,soort,belegart,belegtyp,dokumentart,dokumenttyp,rechnungsart,documentsoort")
DOCUMENT_WORDS = _words(
    "doc,docto,document,documento,transaction,trans,txn,invoice,bill,voucher,vch,move,entry,code,beleg,pièce,facture,"
    "comprobante,cbte,factura,fattura,fatura,dte,of,de,di,do"
)


def _names_sides(title: str) -> bool:
    words = {word for word in words_of(title) if len(word) > 1}
    return _word(title) in TITLES or bool(words & DEBITS and words & CREDITS)


def names_document_types(title: str) -> bool:
    """Return whether the title names a document's type, as "Tipo Doc" does and "Expense type" does not."""
    words = set(words_of(title))
    return bool(words & TYPE_WORDS) and words <= TYPE_WORDS | DOCUMENT_WORDS


def _is_negative(cell: str) -> bool:
    return any(mark in cell for mark in "-(−–")


def _parts_of(sign: str, header: Header) -> tuple[int, set[str]]:
    """The position of the column that --sign names, and the values that make an amount negative."""
    name, _equals, values = sign.rpartition("=")
    return position_named(name, header, "--sign"), {_word(values), *map(_word, values.split(","))}


@dataclass
class _Values:
    """What an unread column holds."""

    title: str
    spellings: dict[str, str] = field(default_factory=dict)  # This maps each word to its spelling in the file.
    signs: Counter[tuple[str, bool]] = field(default_factory=Counter)  # This counts (word, amount is negative) pairs.

    @property
    def beside_positive_amounts(self) -> set[str]:
        return {word for word, is_negative in self.signs if not is_negative}

    def gives_sign(self) -> bool:
        words, positive = self.spellings.keys(), self.beside_positive_amounts
        if len(words) > MOST_VALUES:
            return False
        if (positive & CREDIT_NOTES) - {"-", "credit"}:
            return True
        if len(positive) < 2:  # The amounts have their signs already.
            return False
        marks = words - {""}
        are_sides = marks <= DEBITS | CREDITS and max(map(len, marks)) > 1
        is_mixed_with_credits = "credit" in positive and any(word.startswith(("inv", "bill")) for word in positive)
        return _names_sides(self.title) or marks in PAIRS or are_sides or is_mixed_with_credits

    def may_give_sign(self, *, of_vouchers: bool) -> bool:
        """Return whether to ask about this column. A voucher's type gives no sign, as any voucher has both sides."""
        positive = self.beside_positive_amounts
        has_types = names_document_types(self.title) and not of_vouchers and len(self.spellings) <= MOST_VALUES
        is_one_sided = _names_sides(self.title) and len(self.signs) == 1 and bool(positive - {""})
        other_types = self.spellings.keys() - (CREDIT_NOTES - positive)  # Credit notes may have their signs already.
        return self.gives_sign() or is_one_sided or (has_types and len(other_types) > 1)

    def known_negative(self, *, of_vouchers: bool) -> str:
        """Return the value that is known to make an amount negative, if the column has that and just one other, or "".

        Outside a voucher, "debit" and "credit" say nothing: their meaning depends on whose books the file is from.
        """
        known = CREDITS | {"-", "-1"} if of_vouchers else CREDIT_NOTES - CREDITS
        found = known.intersection(self.spellings)
        return self.spellings[min(found)] if len(found) == 1 and len(self.spellings) == 2 else ""


class SignSearch(Check):
    def __init__(self, amount: Column, options: ReadOptions, warnings: Warnings) -> None:
        self._amount, self._sign, self._warnings = amount, options.sign, warnings
        self._of_vouchers = bool(options.clues.voucher_key)
        self._columns: dict[str, _Values] = {}
        self._negatives: set[str] = set()
        self.likely_sign = ""  # A value for --sign that is worth a trial.

    def observe(self, block: Block) -> None:
        positions = block.header.unread
        if self._sign:
            position, self._negatives = _parts_of(self._sign, block.header)
            positions = [position]
        for position in positions:
            name = block.header.names[position]
            column = self._columns.setdefault(name, _Values(name))
            if len(column.spellings) > MOST_VALUES:
                continue
            cells = block.at(position)
            words = {cell: _word(cell) for cell in dict.fromkeys(cells)}
            column.spellings |= {word: cell.strip() for cell, word in words.items()}
            has_telling_words = not (DEBITS | CREDITS | CREDIT_NOTES | {"+", "-1"}).isdisjoint(column.spellings)
            if has_telling_words or _names_sides(name) or names_document_types(name):
                beside = zip(cells, block.cells(self._amount), strict=True)
                column.signs.update(
                    (words[cell], _is_negative(amount)) for cell, amount in beside if amount.strip("0., ")
                )
            elif "" in column.spellings:
                column.signs["", False] += 1

    def questions(self) -> Iterator[Question]:
        for name, column in self._columns.items():
            if self._negatives.intersection(column.spellings) or len(column.spellings) > MOST_VALUES:
                continue
            if self._sign and not column.gives_sign():  # The file may just have no credit notes.
                self._warnings.once(
                    _("Column {column} holds {values}, and never {value}. No amount was made negative.").format(
                        column=quote(name),
                        values=quote_all(column.spellings.values()),
                        value=quote(self._sign.rpartition("=")[2]),
                    )
                )
            elif column.may_give_sign(of_vouchers=self._of_vouchers):
                if value := column.known_negative(of_vouchers=self._of_vouchers):
                    self.likely_sign = f"{name}={value}"
                yield Question(
                    _(
                        # Translators: Keep the options as they are, with COLUMN, VALUE and none.
                        "Column {column} holds {values}, and may give the amounts their sign. Say which values make "
                        "an amount negative with --sign COLUMN=VALUE, or give --sign none. "
                        "Lines of other types can be left out with --skip."
                    ).format(column=quote(name), values=quote_all(column.spellings.values()))
                )


def apply_sign(sign: str, amount: Column, block: Block, amounts: list[Any], problems: Problems) -> None:
    position, negatives = _parts_of(sign, block.header)
    alike = next((words for words in (DEBITS, CREDITS, CREDIT_NOTES) if negatives & words), frozenset())
    cells = block.at(position)
    words = {cell: _word(cell) for cell in set(cells)}
    for index, cell in enumerate(cells):
        if not amounts[index]:
            continue
        if words[cell] in negatives and amounts[index] > 0:
            amounts[index] = -amounts[index]
        elif words[cell] in negatives or (words[cell] in alike and amounts[index] > 0) or cell.startswith("#"):
            text, amounts[index] = block.rows[index][block.header.positions[amount.name]], None
            message = _("The amount is {amount} and column {column} holds {cell}, so its sign is unclear.").format(
                amount=quote(text), column=quote(block.header.names[position]), cell=quote(cell)
            )
            problems.setdefault(index, []).append(Problem(amount.name, text, message))


def distrust_other_side(amount: Column, block: Block, amounts: list[Any], problems: Problems) -> None:
    """If the amounts come from a column Debit, reject the lines with an unread Credit, and the other way round."""

    def sides(title: str) -> tuple[bool, bool]:
        words = {word for word in words_of(title) if len(word) > 1}
        return bool(words & DEBITS), bool(words & CREDITS)

    is_debit, is_credit = sides(block.header.title(amount))
    for position in block.header.unread if is_debit != is_credit else ():
        if sides(name := block.header.names[position]) == (is_credit, is_debit):
            for index, cell in enumerate(block.at(position)):
                if amounts[index] is not None and cell.strip("0.,- ") and is_number(cell):
                    message = _("Column {column} holds {cell}, which was not read. Enter the signed amount.").format(
                        column=quote(name), cell=quote(cell)
                    )
                    amounts[index] = None
                    problems.setdefault(index, []).append(Problem(amount.name, cell, message))
