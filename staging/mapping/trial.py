"""Reading a file under options that nobody has confirmed, to see what speaks for and against them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from itertools import islice
from typing import Any

from django.utils.translation import gettext as _

from batchjobs.kit.refusals import Refusal
from batchjobs.kit.text import number
from staging.readers.contract import DATE_TYPES, Column, Proposal, ReadOptions
from staging.readers.layout.headers import HeaderMatcher
from staging.readers.layout.locate import Candidate
from staging.readers.messages import Questions, Warnings
from staging.readers.table import Table

MOST_LINES_TRIED = 100_000  # What a trial learns about each line stays in memory.
NEARLY_ALL = 0.9  # A file may have a few real duplicates, or a few vouchers that really do not balance.


@dataclass
class _Voucher:
    balance: Decimal = Decimal(0)
    dates: set[Any] = field(default_factory=set)
    has_problems: bool = False
    # This is true if the voucher's first lines balance by themselves.
    could_be_split: bool = False


class Trial:
    """One reading of the file under a proposal. Fields without a column are left out, so the rest can be tried."""

    def __init__(self, found: Candidate, columns: Sequence[Column], options: ReadOptions, proposal: Proposal) -> None:
        self.asked: list[str] = []
        self.reasons: list[str] = []
        # These are the fields whose columns proved wrong when the file was read.
        self.disproved: set[str] = set()
        self.likely_sign = ""
        self.vouchers: list[_Voucher] = []
        self._options, self._proposal = _as_proposed(options, proposal), proposal
        matcher = HeaderMatcher(columns, self._options.mapping)
        positions = matcher.candidates(found.row)
        unsettled = {each.name for each in matcher.missing(positions)} | {n for n in positions if len(positions[n]) > 1}
        self._columns = [column for column in columns if column.name not in unsettled]
        self._options = replace(
            self._options, mapping={n: t for n, t in self._options.mapping.items() if n not in unsettled}
        )
        try:
            if positions.keys() - unsettled:
                self._judge(Table(found, self._columns, self._options, Warnings()))
        except Refusal as refusal:
            self.disproved = set(proposal.mapping)
            self.asked = [] if unsettled else Questions.of(refusal).asked

    def _judge(self, table: Table) -> None:
        self.asked, self.likely_sign = [each.text for each in table.questions], table.likely_sign
        self.disproved = {each.field for each in table.questions if each.field}
        names, clues = [column.name for column in self._columns], self._options.clues
        lines: list[dict[str, Any]] = []
        faults: Counter[str] = Counter()
        for _line, values, problems in islice(table.records(), MOST_LINES_TRIED):
            # A line that lacks a currency says nothing against the columns, unless one of them is the currency's.
            problems = [each for each in problems if each.field != "currency" or "currency" in table.mapping]
            lines.append(dict(zip(names, values, strict=True), has_problems=bool(problems)))
            faults.update({problem.field for problem in problems})
        for column in self._columns:
            if faults[column.name] > (0 if column.type == "currency" else len(lines) / 2):
                self.disproved.add(column.name)
        is_part = table.lines > len(lines) or bool(self._options.most_batches)
        sound = sum(not line["has_problems"] for line in lines)
        if is_part:
            # Translators: This is one of a list of reasons for a proposal.
            of_all = of_some = _("{part} of the first {whole} lines can be read")
        else:
            # Translators: This is one of a list of reasons for a proposal.
            of_all, of_some = _("all {whole} lines can be read"), _("{part} of {whole} lines can be read")
        self._note_share(sound, len(lines), of_all, of_some)
        if clues.row_key and clues.row_key[-1] in names:
            self._judge_numbers(lines, [name for name in clues.row_key if name in names])
        if clues.voucher_key and any(
            column.type == "money" and column.name in table.mapping for column in self._columns
        ):
            self._judge_vouchers(lines, [name for name in clues.voucher_key if name in names])

    def _dates_of(self, line: dict[str, Any]) -> set[Any]:
        return {line[each.name] for each in self._columns if each.type in DATE_TYPES and each.required} - {None}

    def _judge_numbers(self, lines: list[dict[str, Any]], key: list[str]) -> None:
        dates: dict[tuple[Any, ...], list[frozenset[Any]]] = defaultdict(list)
        for line in lines:
            if line[key[-1]]:
                dates[tuple(line[name] for name in key)].append(frozenset(self._dates_of(line)))
        numbered = sum(map(len, dates.values()))
        # A second row with the key of master data would overwrite the first. A second invoice would only be in Error.
        needed = 1 if len(self._options.clues.row_key) == 1 else NEARLY_ALL
        if len(dates) >= needed * numbered:
            self._note_share(
                # Translators: This is one of a list of reasons for a proposal.
                len(dates),
                numbered,
                _("all {whole} numbers are distinct"),
                _("{part} of {whole} numbers are distinct"),
            )
        elif self._options.group_lines and all(len(set(each)) == 1 for each in dates.values()):
            # Translators: This is one of a list of reasons for a proposal.
            self.reasons.append(_("lines with the same number have the same date"))
        else:
            self.disproved.add(key[-1])

    def _judge_vouchers(self, lines: list[dict[str, Any]], key: list[str]) -> None:
        """Check that nearly all vouchers balance. While their numbers have no column, the other key fields are used."""
        numbered_by = self._options.clues.voucher_key[-1]
        by_key: dict[tuple[Any, ...], _Voucher] = defaultdict(_Voucher)
        for line in (line for line in lines if line.get(numbered_by, True)):
            amount = (line.get("debit") or 0) - (line.get("credit") or 0) + (line.get("amount") or 0)
            is_new = (identity := tuple(line[name] for name in key)) not in by_key
            voucher = by_key[identity]
            voucher.could_be_split |= bool(amount) and not is_new and voucher.balance == 0
            voucher.balance += amount
            voucher.dates |= self._dates_of(line) if numbered_by in key else set()
            voucher.has_problems |= line["has_problems"]
        self.vouchers = [each for each in by_key.values() if not each.has_problems]
        sound = sum(each.balance == 0 and len(each.dates) <= 1 for each in self.vouchers)
        if not sound or sound < NEARLY_ALL * len(self.vouchers):
            self.disproved |= {*key, "debit", "credit", "amount"}
        elif numbered_by in key:
            self._note_share(
                # Translators: This is one of a list of reasons for a proposal.
                sound,
                len(self.vouchers),
                _("all {whole} vouchers balance"),
                _("{part} of {whole} vouchers balance"),
            )

    def _note_share(self, part: int, whole: int, of_all: str, of_some: str) -> None:
        self.reasons.append((of_all if part == whole > 1 else of_some).format(part=number(part), whole=number(whole)))


def _as_proposed(options: ReadOptions, proposal: Proposal) -> ReadOptions:
    return replace(
        options,
        mapping={**options.mapping, **proposal.mapping},
        mapped_by_user=options.mapped_by_user | set(proposal.mapping if proposal.origin else ()),
        fill_down=[*options.fill_down, *proposal.fill_down],
        sign=proposal.sign or options.sign,
        scale=proposal.scale or options.scale,
        skip=[*options.skip, *proposal.skip],
    )
