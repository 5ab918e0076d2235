"""From a file to its Table, or to everything that must be settled first."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from batchjobs.kit.refusals import Refusal
from batchjobs.kit.spelling.dates import ORDERS, is_date
from batchjobs.kit.spelling.numbers import MARKS

from .contract import Column, Proposal, ReadOptions
from .currencies import currency_named
from .grid import Grid
from .headers import HeaderMatcher, key, names_of
from .locate import Candidate, locate_header, open_grids
from .messages import Questions, Warnings, flags_of, line_text, quote, quote_all
from .proposal import lacks_header, propose
from .records import Reader
from .signs import NO_SIGN
from .table import Table


def read_table(path: Path, columns: Sequence[Column], options: ReadOptions, readers: Sequence[Reader] = ()) -> Table:
    """Survey the whole file, or raise Refusal. The file must stay in place until its records have been read."""
    _check_options(options, columns)
    matcher, warnings = HeaderMatcher(columns, options.mapping), Warnings()
    grids = open_grids(path, columns, options, readers, warnings)
    found = locate_header(grids, matcher, options, warnings)
    if not options.no_header and lacks_header(found, matcher):
        raise _ask_about_header(grids, found, columns, options)
    stated = options
    options = _with_sides(found, matcher, _without_value_date(found, matcher, options))
    matcher = HeaderMatcher(columns, options.mapping)
    positions = matcher.candidates(found.row)
    if matcher.missing(positions) or any(matcher.doubts(positions, found.row)):
        raise _ask_about_columns(found, columns, options, Proposal())
    recalled = _news(options.recall(list(found.first_values())), stated)
    try:
        table = Table(found, columns, options, warnings)
    except Refusal as refusal:
        raise Questions([*found.asked, *Questions.of(refusal).asked], recalled, found.first_values()) from refusal
    if found.asked:
        raise Questions(found.asked, recalled, found.first_values())
    recalled.mapping = {name: title for name, title in recalled.mapping.items() if table.mapping.get(name, "") != title}
    if recalled.mapping:
        warnings.once("recalled", f"{recalled.origin} had the same headers, and was read with {flags_of(recalled)}")
    return table


def _check_options(options: ReadOptions, columns: Sequence[Column]) -> None:
    if options.date_order not in ("", *ORDERS):
        raise Refusal(f"--date-order must be dmy or mdy, not {quote(options.date_order)}.")
    if options.decimal_mark not in ("", *MARKS):
        raise Refusal(f"--decimal-mark must be a point or a comma, not {quote(options.decimal_mark)}.")
    for source, code in (("--currency", options.currency), ("The default currency", options.fallback_currency)):
        if code and currency_named(code) is None:
            raise Refusal(f"{source} {quote(code)} is not a currency code such as EUR.")
    if options.sign not in ("", NO_SIGN) and "=" not in options.sign:
        raise Refusal(f"--sign must be COLUMN=VALUE or none, not {quote(options.sign)}.")
    fillable = [column.name for column in columns if column.type != "money"]
    if unfit := [name for name in options.fill_down if name not in fillable]:
        raise Refusal(f"--fill-down cannot repeat {quote_all(unfit)}. It can repeat: {', '.join(fillable)}.")


def _without_value_date(found: Candidate, matcher: HeaderMatcher, options: ReadOptions) -> ReadOptions:
    """Valuta is the currency in Dutch and Italian, and in German a date."""
    positions, names, values = matcher.candidates(found.row), names_of(found.row), found.first_values()
    for column in matcher.columns:
        if column.type == "currency" and column.name not in options.mapping:
            matched = [names[position] for position in positions.get(column.name, ())]
            others = [name for name in matched if key(name) != "valuta" or not is_date(values[name])]
            if others != matched and len(others) < 2:
                return replace(options, mapping={**options.mapping, column.name: "".join(others)})
    return options


def _with_sides(found: Candidate, matcher: HeaderMatcher, options: ReadOptions) -> ReadOptions:
    """A journal needs both debit and credit, or else one amount. What is missing is mapped, and so asked for."""
    if not {"debit", "credit", "amount"} <= {column.name for column in matcher.columns if column.type == "money"}:
        return options
    present = matcher.candidates(found.row).keys()
    has_sides = not options.mapping.get("amount") and ("amount" not in present or {"debit", "credit"} & present)
    lacking = {side: side for side in ("debit", "credit") if side not in present}
    implied = {"amount": ""} | lacking if has_sides else {"debit": "", "credit": ""}
    return replace(options, mapping=implied | dict(options.mapping))


def _ask_about_header(
    grids: Sequence[Grid], found: Candidate, columns: Sequence[Column], options: ReadOptions
) -> Questions:
    options = replace(options, no_header=True)
    headless = locate_header(grids, HeaderMatcher(columns, options.mapping), options, Warnings())
    headless.asked.append(f"The file seems to have no header: line {found.line} is {quote(line_text(found.row))}.")
    return _ask_about_columns(headless, columns, options, Proposal(no_header=True))


def _ask_about_columns(found: Candidate, columns: Sequence[Column], options: ReadOptions, base: Proposal) -> Questions:
    matcher = HeaderMatcher(columns, options.mapping)
    positions, names = matcher.candidates(found.row), names_of(found.row)
    missing = matcher.missing(positions)
    proposal = _news(options.recall(list(found.first_values())), options)
    if not proposal.mapping:
        proposal = propose(found, matcher) if missing else Proposal()
    proposal.no_header = base.no_header
    asked = [
        *found.asked,
        *matcher.ask_for(missing, found.row, proposal.mapping),
        *matcher.doubts(positions, found.row),
    ]
    # The rest is found out by reading the file as if the answers had been given.
    assumed = {name: names[each[0]] for name, each in positions.items()} | proposal.mapping
    trial = replace(
        options,
        mapping={**options.mapping, **assumed},
        fill_down=[*options.fill_down, *proposal.fill_down],
        sign=options.sign or proposal.sign,
    )
    if all(column.name in assumed for column in missing):
        try:
            Table(found, columns, trial, Warnings())
        except Refusal as refusal:
            asked += Questions.of(refusal).asked
    return Questions(asked, proposal, found.first_values())


def _news(recalled: Proposal, options: ReadOptions) -> Proposal:
    """Without what the options have settled."""
    return Proposal(
        mapping={name: title for name, title in recalled.mapping.items() if name not in options.mapping},
        fill_down=[name for name in recalled.fill_down if name not in options.fill_down],
        sign="" if options.sign else recalled.sign,
        origin=recalled.origin,
    )
