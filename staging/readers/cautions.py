"""What else in a file says that its amounts may not be the ones to post. Each earns a warning."""

import re
from collections.abc import Iterable
from decimal import Decimal
from itertools import permutations

from .block import Block, Check
from .contract import Column, ReadOptions, Skipped
from .currencies import currency_named
from .headers import Header, titles
from .messages import Warnings, flag, quote
from .numbers import any_number
from .signs import MOST_VALUES

SCALED = re.compile(
    r"(?<![\d,.])000s?\b|[£€$] ?(?:k|m|bn)\b|thousands|millions|\b[kt](?:eur|usd|gbp|chf)\b|\b[kt]€|\btsd\b|milliers",
    re.IGNORECASE,
)
IN_CENTS = re.compile(
    r"(?<![a-z])(?:cents?|centimes|c[eé]ntimos|centavos|centesimi|pence|minor)(?![a-z])", re.IGNORECASE
)
STATES_UNIT = re.compile(
    r"\b(?:in|en|em|currency|währung|devise|moneda|valuta|moeda)\b:? +(?:\| )?(\S+)", re.IGNORECASE
)
PADDED = re.compile(r"[-+]?0[0-9]{6,}[-+]?")
VOID = re.compile(r"void(?:ed)?|cancell?ed|deleted|rejected|draft|storniert|annul[eé]e?|ann?ull?a[dt][ao]|geannuleerd")
LINES_TRIED = 20
MOST_COLUMNS_PAIRED = 30


class Cautions(Check):
    def __init__(self, amount: Column, options: ReadOptions, warnings: Warnings) -> None:
        self._amount, self._options, self._warnings = amount, options, warnings
        self._header: Header | None = None
        self._statuses: list[int] = []

    def observe(self, block: Block) -> None:
        if block.header is not self._header:
            self._header = header = block.header
            self._statuses = [each for each in header.unread if len(set(block.at(each))) <= MOST_VALUES]
            self._warn_of_unit(block)
            if self._amount.name not in self._options.mapping:
                self._warn_of_net(block)
        for position in self._statuses:
            cells = block.at(position)
            if void := {cell for cell in set(cells) if VOID.fullmatch(cell.strip().lower())}:
                self._warnings.on_lines(
                    f"void {position}",
                    f"Column {quote(block.header.names[position])} says {quote(min(void))}, "
                    "but those lines were read like the others.",
                    (line for line, cell in zip(block.lines, cells, strict=True) if cell in void),
                )

    def _warn_of_unit(self, block: Block) -> None:
        title, cells = block.header.title(self._amount), titles(block.cells(self._amount))
        if SCALED.search(title):
            unit = "may be in thousands or millions"
        elif IN_CENTS.search(title) or (cells and all(map(PADDED.fullmatch, cells))):
            unit = "may be in cents"
        else:
            return
        self._warnings.once("unit", f"Column {quote(title)} {unit}. Its amounts were read as they stand.")

    def _warn_of_net(self, block: Block) -> None:
        rows, names = block.rows[:LINES_TRIED], block.header.names
        nets = list(map(any_number, block.cells(self._amount)[:LINES_TRIED]))
        others = {each: [any_number(row[each]) for row in rows] for each in block.header.unread}
        for tax, gross in permutations([each for each in others if any(others[each])][:MOST_COLUMNS_PAIRED], 2):
            lines = zip(nets, others[tax], others[gross], strict=True)
            if all(
                abs(net + part - whole) < Decimal("0.005") and abs(part) * 2 <= abs(net) for net, part, whole in lines
            ):
                choice = flag("map", f"{self._amount.name}={names[gross]}")
                self._warnings.once(
                    "net",
                    f"Column {quote(block.header.title(self._amount))} may be without tax: with {quote(names[tax])} it "
                    f"makes {quote(names[gross])}. To read that, give {choice}.",
                )


def warn_of_titles(above: Iterable[Skipped], taken: set[str], warnings: Warnings) -> None:
    """Such as "All amounts in thousands of USD", above the header."""
    for line, _, text in above:
        stated = {currency_named(word.strip(".,;:()")) for word in STATES_UNIT.findall(text) if not word.istitle()}
        is_scaled = any(SCALED.match(word) or IN_CENTS.match(word) for word in STATES_UNIT.findall(text))
        if is_scaled or re.search(r"[£€$] ?'?000", text) or (taken and stated - taken - {None}):
            read_as = f"as {' and '.join(sorted(taken))}, and " if taken else ""
            message = f"A title says {quote(text)}. The amounts were read {read_as}as they stand."
            warnings.on_lines("title", message, [line])
