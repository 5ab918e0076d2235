"""A column that gives the amounts their sign: finding one that nobody named, and heeding one that `--sign` names."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from .block import Block, Check
from .contract import Column, Problem
from .headers import Header, key, positions_named
from .messages import Questions, Warnings, flag, quote, quote_all
from .numbers import is_number
from .values import Problems

NO_SIGN = "none"
MOST_VALUES = 12  # a column with more says something else


def _words(text: str) -> frozenset[str]:
    return frozenset(map(_word, text.split(",")))


def _word(cell: str) -> str:
    return key(cell) or cell.strip().replace("−", "-")


DEBITS = _words("d,dr,db,deb,debit,debits,dbit,debet,debito,s,soll,debe,dare,af,cargo,wn")
CREDITS = _words("c,cr,cre,cred,credit,credits,crdt,credito,k,kredit,h,haben,haber,a,avere,bij,abono,ma")
CREDIT_NOTES = _words(
    "credit,credit note,credit memo,creditnota,creditfactuur,cn,crn,cm,nc,refund,gutschrift,storno,stornorechnung,"
    "rechnungskorrektur,avoir,note de crédit,abono,nota de abono,nota de crédito,nota di credito,nota credito,"
    "factura rectificativa,vendor credit,supplier credit,bill credit,purchase credit,accpaycredit,td04,-"
)
# In a column of any title, single letters count only as one of these pairs.
PAIRS = [_words(pair) for pair in ("d,c", "s,h", "d,h", "d,a", "d,k", "+,-")]
TITLES = _words(
    "sign,side,sens,signe,signo,segno,sinal,teken,vorzeichen,dc,cd,sh,dh,drcr,crdr,shkzg,cdtdbtind,+/-,"
    "is credit,credit flag,credit indicator,dc indicator,sh kennzeichen,natureza"
)


def _names_sides(title: str) -> bool:
    words = set(map(key, re.findall(r"[^\W\d_]{2,}", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", title))))
    return _word(title) in TITLES or bool(words & DEBITS and words & CREDITS)


def _is_negative(cell: str) -> bool:
    return any(mark in cell for mark in "-(−–")


def position_of_sign(sign: str, header: Header) -> int:
    name = sign.rpartition("=")[0].strip()
    if len(found := positions_named(name, header.cells)) != 1:
        raise Questions([f"--sign needs one column {quote(name)}. The file has: {quote_all(header.names)}."])
    return found[0]


@dataclass
class _Values:
    """What an unread column holds."""

    title: str
    spellings: dict[str, str] = field(default_factory=dict)  # by word
    signs: Counter[tuple[str, bool]] = field(default_factory=Counter)  # by word, and whether its amount is negative

    def gives_sign(self) -> bool:
        words = self.spellings.keys()
        if len(words) > MOST_VALUES:
            return False
        positive = {word for word, is_negative in self.signs if not is_negative}
        if (positive & CREDIT_NOTES) - {"-", "credit"}:
            return True
        if len(positive) < 2:  # the amounts have their signs already
            return False
        marks = words - {""}
        are_sides = marks <= DEBITS | CREDITS and max(map(len, marks)) > 1
        is_mixed_with_credits = "credit" in positive and any(word.startswith(("inv", "bill")) for word in positive)
        return _names_sides(self.title) or marks in PAIRS or are_sides or is_mixed_with_credits

    def likeliest_negative(self) -> str:
        """The rarer side. Its name says nothing: that depends on whose books the file is from."""
        notes = CREDIT_NOTES - DEBITS - CREDITS
        words = reversed(self.spellings)
        return self.spellings[min(words, key=lambda word: (word not in notes, not word, self.signs[word, False]))]


class SignSearch(Check):
    def __init__(self, amount: Column, sign: str, warnings: Warnings) -> None:
        self._amount, self._sign, self._warnings = amount, sign, warnings
        self._columns: dict[str, _Values] = {}

    def observe(self, block: Block) -> None:
        positions = [position_of_sign(self._sign, block.header)] if self._sign else block.header.unread
        for position in positions:
            name = block.header.names[position]
            column = self._columns.setdefault(name, _Values(name))
            if len(column.spellings) > MOST_VALUES and not self._sign:
                continue
            cells = block.at(position)
            words = {cell: _word(cell) for cell in dict.fromkeys(cells)}
            if len(column.spellings) <= MOST_VALUES:
                column.spellings |= {word: cell.strip() for cell, word in words.items()}
            if _names_sides(name) or not (DEBITS | CREDITS | CREDIT_NOTES | {"+"}).isdisjoint(column.spellings):
                beside = zip(cells, block.cells(self._amount), strict=True)
                column.signs.update(
                    (words[cell], _is_negative(amount)) for cell, amount in beside if amount.strip("0., ")
                )
            elif "" in column.spellings:
                column.signs["", False] += 1

    def questions(self) -> Iterator[str]:
        value = self._sign.rpartition("=")[2]
        for name, column in self._columns.items():
            holds = f"Column {quote(name)} holds {quote_all(column.spellings.values())}"
            if self._sign and (_word(value) in column.spellings or len(column.spellings) > MOST_VALUES):
                continue
            if column.gives_sign():
                yield (
                    f"{holds}, and may give the amounts their sign. Say which value makes an amount negative, as in "
                    f"{flag('sign', f'{name}={column.likeliest_negative()}')}, or give --sign none."
                )
            elif self._sign:
                self._warnings.once("sign", f"{holds}, and never {quote(value)}. No amount was made negative.")
            elif _names_sides(name) and len(column.signs) == 1 and ("", False) not in column.signs:
                self._warnings.once("sign", f"{holds} on every line. If that makes them negative, give --sign.")


def apply_sign(sign: str, amount: Column, block: Block, amounts: list[Any], problems: Problems) -> None:
    position, negative = position_of_sign(sign, block.header), _word(sign.rpartition("=")[2])
    alike = next((words for words in (DEBITS, CREDITS, CREDIT_NOTES) if negative in words), frozenset())
    cells = block.at(position)
    words = {cell: _word(cell) for cell in set(cells)}
    for index, cell in enumerate(cells):
        if not amounts[index]:
            continue
        if words[cell] == negative and amounts[index] > 0:
            amounts[index] = -amounts[index]
        elif words[cell] == negative or (words[cell] in alike and amounts[index] > 0) or cell.startswith("#"):
            text, amounts[index] = block.rows[index][block.header.positions[amount.name]], None
            message = (
                f"The amount is {quote(text)} and column {quote(block.header.names[position])} holds {quote(cell)}"
            )
            problems.setdefault(index, []).append(Problem(amount.name, text, f"{message}, so its sign is unclear."))


def distrust_other_side(amount: Column, block: Block, amounts: list[Any], problems: Problems) -> None:
    """Where the amounts are those of a column Debit, a line with a Credit is not one for nothing."""

    def sides(title: str) -> tuple[bool, bool]:
        words = {key(word) for word in re.findall(r"[^\W\d_]{2,}", title)}
        return bool(words & DEBITS), bool(words & CREDITS)

    is_debit, is_credit = sides(block.header.title(amount))
    for position in block.header.unread if is_debit != is_credit else ():
        if sides(name := block.header.names[position]) == (is_credit, is_debit):
            for index, cell in enumerate(block.at(position)):
                if amounts[index] is not None and cell.strip("0.,- ") and is_number(cell):
                    message = f"Column {quote(name)} holds {quote(cell)}, which was not read. Enter the signed amount."
                    amounts[index] = None
                    problems.setdefault(index, []).append(Problem(amount.name, cell, message))
