"""Turning a file into a Table, or raising all the questions that must be settled first."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from django.utils.translation import gettext as _

from batchjobs.kit.refusals import Refusal
from batchjobs.kit.spelling.dates import ORDERS, is_date
from batchjobs.kit.spelling.numbers import MARKS
from staging.mapping.exports import with_export
from staging.mapping.proposal import Proposer, is_titled_as
from staging.mapping.trial import MOST_LINES_TRIED, Trial
from staging.readers.contract import NONE, SCALES, Column, Proposal, ReadOptions
from staging.readers.currencies import currency_named
from staging.readers.formats.records import Reader
from staging.readers.layout.headers import HeaderMatcher, key, names_of
from staging.readers.layout.locate import Candidate, lacks_header, locate_header, open_grids
from staging.readers.messages import Questions, Warnings, advice_on, line_text, quote, quote_all
from staging.readers.table import Table


def read_table(path: Path, columns: Sequence[Column], options: ReadOptions, readers: Sequence[Reader] = ()) -> Table:
    """Survey the whole file, or raise Refusal. The file must stay in place until its records have been read."""
    _check_options(options, columns)
    warnings = Warnings()
    grids = open_grids(path, columns, options, readers, warnings)
    given = replace(options, mapped_by_user=frozenset(options.mapping))
    options = with_export(grids, columns, given)
    matcher = HeaderMatcher(columns, options.mapping)
    found = locate_header(grids, matcher, options)
    if is_headless := not options.no_header and lacks_header(found, matcher):
        doubt = _("The file seems to have no header: line {line} is {text}.").format(
            line=found.line, text=quote(line_text(found.row))
        )
        found = locate_header(grids, matcher, replace(options, no_header=True))
        found.asked.append(doubt)
    options = _with_sides(found, matcher, _without_value_date(found, matcher, options))
    matcher = HeaderMatcher(columns, options.mapping)
    recalled = _without_settled(options.recall(list(found.first_values())), given)
    asked, doubted = [*found.asked, *matcher.questions(matcher.candidates(found.row), found.row)], set()
    if not is_headless and asked == found.asked:
        try:
            table = Table(found, columns, options, warnings)
        except Refusal as refusal:
            raise Questions([*asked, *Questions.of(refusal).asked], columns=found.first_values()) from refusal
        asked += [*_unlike_last_time(table, recalled), *(question.text for question in table.questions)]
        doubted = {question.field for question in table.questions if question.field}
        if not asked:
            return table
    raise _with_proposal(asked, found, columns, options, doubted, recalled, is_headless=is_headless)


def advice_on_vouchers(table: Table) -> str:
    """Return advice if a file's unbalanced vouchers would balance when grouped by their numbers alone, or else ""."""
    unread = {name: "" for name in table.options.clues.voucher_key[:-1] if name in table.mapping}
    if not unread or unread.keys() & table.options.mapped_by_user or table.lines > MOST_LINES_TRIED:
        return ""
    proposal = Proposal(unread)
    trial = Trial(table.found, table.columns, table.options, proposal)
    proposal.reasons = trial.reasons[-1:]
    if not trial.vouchers or any(voucher.balance or len(voucher.dates) > 1 for voucher in trial.vouchers):
        return ""
    return " ".join(
        [
            _("Some vouchers seem to span several values of {fields}.").format(fields=", ".join(unread)),
            *advice_on(proposal),
        ]
    )


def _unlike_last_time(table: Table, recalled: Proposal) -> list[str]:
    """Return a question if the last import with these headers took an amount or the currency from another column."""
    money = [column.name for column in table.columns if column.type in ("money", "currency")]
    changed = [
        name
        for name in money
        if key(recalled.mapping.get(name, table.mapping.get(name, ""))) != key(table.mapping.get(name, ""))
    ]
    if not changed:
        return []
    return [
        # Translators: Keep the options as they are, with COLUMN, VALUE and none.
        _("{import_name} took {field} from another column. Say which is right with --map {field}=COLUMN.").format(
            import_name=recalled.origin, field=changed[0]
        )
    ]


def _with_proposal(
    asked: list[str],
    found: Candidate,
    columns: Sequence[Column],
    options: ReadOptions,
    doubted: set[str],
    recalled: Proposal,
    *,
    is_headless: bool,
) -> Questions:
    """Return the questions together with a proposal.

    The options of an earlier import are proposed if they pass their trial. Otherwise the file's contents decide.
    """
    proposer, proposal = Proposer(found, columns, options, doubted), recalled
    trial = Trial(found, columns, options, recalled) if recalled else None
    if trial and not trial.disproved:
        proposal.reasons = trial.reasons
    else:
        proposal, trial = proposer.propose()
    proposal.no_header = is_headless
    recognised = (
        [_("The file was recognised as {export}.").format(export=options.export.name)] if options.export.name else []
    )
    everything = [*recognised, *asked, *proposer.open_fields(proposal), *trial.asked]
    return Questions(everything, proposal, found.first_values())


def _check_options(options: ReadOptions, columns: Sequence[Column]) -> None:
    if options.date_order not in ("", *ORDERS):
        raise Refusal(_("--date-order must be dmy or mdy, not {value}.").format(value=quote(options.date_order)))
    if options.decimal_mark not in ("", *MARKS):
        raise Refusal(
            _("--decimal-mark must be a point or a comma, not {value}.").format(value=quote(options.decimal_mark))
        )
    if options.currency and currency_named(options.currency) is None:
        raise Refusal(_("--currency {value} is not a currency code such as EUR.").format(value=quote(options.currency)))
    if options.fallback_currency and currency_named(options.fallback_currency) is None:
        raise Refusal(
            _("The default currency {value} is not a currency code such as EUR.").format(
                value=quote(options.fallback_currency)
            )
        )
    for option, rule in (("--sign", options.sign), *(("--skip", each) for each in options.skip)):
        if rule not in ("", NONE) and "=" not in rule:
            raise Refusal(
                # Translators: Keep the options as they are, with COLUMN, VALUE and none.
                _("{option} must be COLUMN=VALUE or none, not {value}.").format(option=option, value=quote(rule))
            )
    if options.scale not in ("", *SCALES):
        raise Refusal(
            _("--scale must be one of {values}, not {value}.").format(
                values=", ".join(SCALES), value=quote(options.scale)
            )
        )
    fillable = [column.name for column in columns if column.type != "money"]
    if unfit := [name for name in options.fill_down if name not in fillable]:
        raise Refusal(
            _("--fill-down cannot repeat {names}. It can repeat: {fields}.").format(
                names=quote_all(unfit), fields=", ".join(fillable)
            )
        )


def _without_value_date(found: Candidate, matcher: HeaderMatcher, options: ReadOptions) -> ReadOptions:
    """Keep a column "Valuta" from being read as the currency if it holds a date.

    The word means currency in Dutch and Italian, but value date in German.
    """
    positions, names, values = matcher.candidates(found.row), names_of(found.row), found.first_values()
    for column in matcher.columns:
        if column.type == "currency" and column.name not in options.mapping:
            matched = [names[position] for position in positions.get(column.name, ())]
            others = [name for name in matched if key(name) != "valuta" or not is_date(values[name])]
            if others != matched and len(others) < 2:
                return replace(options, mapping={**options.mapping, column.name: "".join(others)})
    return options


def _with_sides(found: Candidate, matcher: HeaderMatcher, options: ReadOptions) -> ReadOptions:
    """Decide whether a journal has debit and credit columns or one signed amount, and return options that say so.

    A column that is needed but absent is put in the mapping, so that the user is asked for it.
    """
    if not {"debit", "credit", "amount"} <= {column.name for column in matcher.columns if column.type == "money"}:
        return options
    present = matcher.candidates(found.row).keys()
    titled = {each.name for each in matcher.columns if any(is_titled_as(title, each, options) for title in found.row)}
    sides = {"debit", "credit"}
    has_sides = "amount" not in present | titled or bool(sides & (present if "amount" in present else present | titled))
    wanted = sides if has_sides and not options.mapping.get("amount") else {"amount"}
    implied = {name: name for name in wanted - present} | dict.fromkeys({*sides, "amount"} - wanted, "")
    return replace(options, mapping=implied | dict(options.mapping))


def _without_settled(recalled: Proposal, options: ReadOptions) -> Proposal:
    """Return the recalled proposal without the parts that the options have settled already."""
    return Proposal(
        mapping={name: title for name, title in recalled.mapping.items() if name not in options.mapping},
        fill_down=[name for name in recalled.fill_down if name not in options.fill_down],
        sign="" if options.sign else recalled.sign,
        scale="" if options.scale else recalled.scale,
        skip=[] if options.skip else recalled.skip,
        origin=recalled.origin,
    )
