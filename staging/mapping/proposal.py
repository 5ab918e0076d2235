"""Proposing a column for each field. A column is proposed only if the evidence singles it out and a trial agrees."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from django.utils.translation import gettext as _

from batchjobs.kit.text import number
from staging.mapping.trial import Trial
from staging.readers.contract import DATE_TYPES, NUMBER_TYPES, Column, Proposal, ReadOptions
from staging.readers.currencies import currency_named
from staging.readers.layout.headers import HeaderMatcher, names_of, split_currency, titles, words_of
from staging.readers.layout.locate import Candidate
from staging.readers.messages import quote, shorten
from staging.readers.numbers import any_number, has_fraction, is_number, is_written_date
from staging.readers.values.cells import BOOLEANS

# This share of a column's values must suit a field's type. It is low, since totals and notes may be among them.
MOST_VALUES_FIT = 0.6
MOST_VALUES_EXIST = 0.7
MOST_CANDIDATES = 30
BATCHES_IN_A_SAMPLE = 4
FILLERS = {"of", "the", "de", "del", "la", "du", "di", "do", "da", "in", "display", "line", "id"}
# A title with one of these words is not taken for the only date or the only amount of a file.
OTHER_MEANINGS = {
    *("due", "period", "created", "modified", "fallig", "falligkeit", "echeance", "vencimiento", "scadenza"),
    *("net", "netto", "neto", "ht", "untaxed", "subtotal", "base", "vat", "tax", "iva", "tva", "mwst", "btw", "gst"),
    *("excluding", "excl", "ex", "balance", "saldo", "open", "remaining", "outstanding", "paid", "discount"),
    *("price", "rate", "quantity", "qty", "debit", "credit", "foreign", "original", "currency", "signed"),
}


@dataclass(frozen=True)
class FileColumn:
    """A column of the file, with the values on its first lines."""

    name: str
    title: str
    values: list[str]
    has_gaps: bool

    def __str__(self) -> str:
        samples = ", ".join(shorten(" ".join(value.split()), 25) for value in list(dict.fromkeys(self.values))[:2])
        return f"{quote(self.name)} ({samples})"

    def counts_lines(self) -> bool:
        return self.values == [str(line) for line in range(1, len(self.values) + 1)]

    def share(self, test: Callable[[str], object]) -> float:
        return sum(map(bool, map(test, self.values))) / len(self.values) if self.values else 0


def is_titled_as(title: str, column: Column, options: ReadOptions) -> bool:
    """Return whether the title has exactly the words of one of the field's names, in any order."""
    names = (column.name, *column.synonyms, *options.clues.titles.get(column.name, ()))
    words = _words(split_currency(title)[0] if column.type == "money" else title)
    # A title with "debit" or "credit" may have any other words too, because the trial checks that vouchers balance.
    return words in map(_words, names) or (column.name in ("debit", "credit") and column.name in words)


def _words(title: str) -> set[str]:
    words = {
        word.removesuffix("s") for word in words_of(title.replace("#", " no").rpartition("_ids/")[2]) if len(word) > 1
    }
    return words - FILLERS or words


def _fits(column: Column, value: str) -> bool:
    if column.type in DATE_TYPES:
        return is_written_date(value)
    if column.type in NUMBER_TYPES:
        return is_number(value)
    if column.type == "currency":
        return value == value.upper() and currency_named(value) is not None
    if column.type == "boolean":
        return value.casefold() in BOOLEANS
    return not (has_fraction(value) or currency_named(value) or (is_written_date(value) and not value.isdigit()))


class Proposer:
    def __init__(self, found: Candidate, columns: Sequence[Column], options: ReadOptions, doubted: set[str]) -> None:
        """`doubted` names the fields that have a column, but one that the file's values suggest is wrong."""
        self._found, self._columns, self._options = found, columns, options
        matcher, names = HeaderMatcher(columns, options.mapping), names_of(found.row)
        positions = matcher.candidates(found.row)
        rows = [row + [""] * (len(names) - len(row)) for row in found.below]
        full_rows = [row for row in rows if len(titles(row)) > 1]
        every = [
            FileColumn(
                name, found.row[at], titles([row[at] for row in rows]), any(not row[at].strip() for row in full_rows)
            )
            for at, name in enumerate(names)
        ]
        self._unmapped = [each for at, each in enumerate(every) if not any(at in some for some in positions.values())]
        self._rivals = {name: [every[at] for at in some] for name, some in positions.items() if len(some) > 1}
        self._doubted = {name: [every[at] for at in positions[name]] for name in doubted}
        missing = matcher.missing(positions)
        self._needed = [each for each in matcher.columns if each in missing or each.name in {*doubted, *self._rivals}]
        self._optional = [
            each for each in matcher.columns if missing and each not in missing and each.name not in positions
        ]

    def propose(self) -> tuple[Proposal, Trial]:
        proposal, reasons = Proposal(), {}
        for column in (*self._needed, *self._optional):
            if column.name not in self._options.clues.voucher_key[-1:] and (choice := self._choose(column, proposal)):
                proposal.mapping[column.name], reasons[column.name] = choice[0].name, choice[1]
                if column.required and column.type in ("text", "identifier") and self._is_heading(choice[0]):
                    proposal.fill_down.append(column.name)
        proposal.sign = self._try(proposal, BATCHES_IN_A_SAMPLE).likely_sign
        for column in self._needed:
            if column.name in self._options.clues.voucher_key[-1:]:
                self._choose_voucher(column, proposal)
        while True:
            trial = self._try(proposal)
            if disproved := trial.disproved & proposal.mapping.keys():
                proposal.mapping = {name: title for name, title in proposal.mapping.items() if name not in disproved}
                proposal.fill_down = [name for name in proposal.fill_down if name not in disproved]
            elif proposal.sign and "amount" in trial.disproved:
                proposal.sign = ""
            else:
                break
        proposal.reasons = [*filter(None, (reasons.get(name) for name in proposal.mapping)), *trial.reasons]
        return proposal, trial

    def open_fields(self, proposal: Proposal) -> Iterator[str]:
        """Yield a question for each field that needs a column and has none in the proposal."""
        for column in self._needed:
            if column.name in proposal.mapping:
                continue
            candidates = self._rivals.get(column.name) or self._candidates(column, proposal)
            candidates = [*self._doubted.get(column.name, ()), *candidates]
            if candidates:
                remedies = [
                    # Translators: Keep the options as they are, with COLUMN, VALUE and none.
                    _("It could be {columns}. Name it with --map {field}=COLUMN.").format(
                        columns=", ".join(map(str, candidates)), field=column.name
                    )
                ]
            else:
                remedies = [
                    # Translators: Keep the options as they are, with COLUMN, VALUE and none.
                    _("No column seems to hold it. Add one, or name it with --map {field}=COLUMN.").format(
                        field=column.name
                    )
                ]
            if column.type != "money" and any(map(self._is_heading, candidates)):
                remedies.append(
                    # Translators: End the sentence with the option and its value.
                    _("If it stands only above or beside the first of its lines, add --fill-down {field}.").format(
                        field=column.name
                    )
                )
            if column.name == "credit" and any(each.name == "amount" for each in self._columns):
                # Translators: Keep the options as they are, with COLUMN, VALUE and none.
                remedies.append(_("If one column has the amounts of both sides, name it with --map amount=COLUMN."))
            yield " ".join(filter(None, [f"{column.name}:", str(column.help), *remedies]))

    def _try(self, proposal: Proposal, most_batches: int | None = None) -> Trial:
        return Trial(self._found, self._columns, replace(self._options, most_batches=most_batches), proposal)

    def _candidates(self, column: Column, proposal: Proposal) -> list[FileColumn]:
        free = (each for each in self._unmapped if each.name not in proposal.mapping.values())
        fitting = [each for each in free if each.share(lambda value: _fits(column, value)) >= MOST_VALUES_FIT]
        return fitting[:MOST_CANDIDATES]

    def _is_heading(self, file_column: FileColumn) -> bool:
        """Return whether the column is empty on all the data lines, as one that is filled only on heading lines is."""
        at = names_of(self._found.row).index(file_column.name)
        lines = [row for row in self._found.below if at < len(row) and len(titles(row)) > 2]
        return bool(lines) and not any(row[at].strip() for row in lines)

    def _choose(self, column: Column, proposal: Proposal) -> tuple[FileColumn, str] | None:
        """Return the column that the evidence singles out and the reason, or None. A matching title needs no reason."""
        candidates = self._rivals.get(column.name) or self._candidates(column, proposal)
        titled = [each for each in candidates if is_titled_as(each.title, column, self._options)]
        if master := self._options.clues.master_data.get(column.name):
            distinct = [each for each in candidates if len(set(each.values)) > 1 or each in titled]
            shares = {
                each.name: master.count_existing(set(each.values)) / len(set(each.values))
                for each in distinct
                if each.values
            }
            if len(known := [each for each in distinct if shares.get(each.name, 0) >= MOST_VALUES_EXIST]) == 1:
                share = _("{percent}%").format(percent=number(shares[known[0].name] * 100, 0))
                # Translators: This is a reason for a proposal. {records} is a plural such as "vendors".
                return known[0], _("{percentage} of the first values in {column} exist already ({records})").format(
                    percentage=share, column=quote(known[0].name), records=master.plural
                )
            titled = [each for each in titled if each in known or not known]
        if len(titled) == 1 and (column.type != "identifier" or not titled[0].counts_lines()):
            return titled[0], ""
        if titled or column not in self._needed or column.type not in (*DATE_TYPES, "money"):
            return None
        if column.type == "money":
            candidates = [each for each in candidates if each.share(has_fraction) > 0]
        plain = [each for each in candidates if OTHER_MEANINGS.isdisjoint(words_of(each.title))]
        if len(plain) != 1 or (column.type == "money" and plain[0] is not max(candidates, key=_sum_of_amounts)):
            return None
        # Translators: This is one of a list of reasons for a proposal.
        return plain[0], _("no other column than {column} can be {field}").format(
            column=quote(plain[0].name), field=column.name
        )

    def _choose_voucher(self, column: Column, proposal: Proposal) -> None:
        """Add the column of voucher numbers to the proposal: the one that yields the most vouchers, if they balance.

        Lines that merely share a day or a journal balance too. So a column is ruled out if one of its vouchers could be
        split into two balanced ones, unless its title names voucher numbers and it needs no filling down.
        """
        ranked: list[tuple[tuple[int, bool], Proposal]] = []
        for file_column in self._rivals.get(column.name) or self._candidates(column, proposal):
            is_titled = is_titled_as(file_column.title, column, self._options)
            if (
                not is_titled
                and file_column.share(lambda value: any(map(str.isdigit, value)) and " " not in value) < MOST_VALUES_FIT
            ):
                continue
            for fill_down in ([], [column.name]) if file_column.has_gaps else ([],):
                guess = replace(
                    proposal,
                    mapping=proposal.mapping | {column.name: file_column.name},
                    fill_down=proposal.fill_down + fill_down,
                )
                trial = self._try(guess, BATCHES_IN_A_SAMPLE)
                is_coarse = any(voucher.could_be_split for voucher in trial.vouchers) and (fill_down or not is_titled)
                if trial.vouchers and column.name not in trial.disproved and not is_coarse:
                    ranked.append(((len(trial.vouchers), is_titled), guess))
                    break
        best = [guess for rank, guess in ranked if rank == max(rank for rank, _guess in ranked)]
        if len(best) == 1:
            proposal.mapping, proposal.fill_down = best[0].mapping, best[0].fill_down


def _sum_of_amounts(file_column: FileColumn) -> float:
    return float(sum(abs(any_number(value)) for value in file_column.values))
