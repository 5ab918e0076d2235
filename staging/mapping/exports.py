"""Recognising a file that a well-known program wrote."""

import re
from collections.abc import Sequence
from dataclasses import replace

from batchjobs.kit.spelling.dates import parse_day
from staging.readers.contract import Column, Export, ReadOptions
from staging.readers.currencies import currency_named
from staging.readers.formats.grid import Grid, Row
from staging.readers.layout.headers import PLACE, key, positions_named
from staging.readers.layout.locate import possible_headers


def with_export(grids: Sequence[Grid], columns: Sequence[Column], options: ReadOptions) -> ReadOptions:
    """Return the options, completed from the first known export that the file matches. The user's own options win."""
    if options.no_header or not options.clues.exports:
        return options
    headers = [(grid, row, set(map(key, row))) for grid in grids for _, row in possible_headers(grid)]
    for export in options.clues.exports:
        for grid, row, keys in headers:
            if not keys.issuperset(map(key, export.headers)):
                continue
            head = [each for _, each in grid.head()]
            if (mapping := _mapping(export, keys, columns)) and any(
                _matches(export, row, line) for line in head or [[]]
            ):
                return _filled_in(options, export, mapping, columns, head[0] if head else [])
    return options


def _mapping(export: Export, keys: set[str], columns: Sequence[Column]) -> dict[str, str]:
    """Map each field to the first of the export's titles for it that the file has.

    Returns an empty mapping if the file lacks the export's column for a required field or an amount.
    """
    mapping = {}
    for column in columns:
        wanted = export.map.get(column.name, ())
        titles = [wanted] if isinstance(wanted, str) else wanted
        if present := [title for title in titles if not title or PLACE.fullmatch(title) or key(title) in keys]:
            mapping[column.name] = present[0]
        elif titles and (column.required or column.type == "money"):
            return {}
    return mapping


def _matches(export: Export, header: Row, line: Row) -> bool:
    return all(
        any(
            re.match(pattern, line[position].strip())
            for position in positions_named(title, header)
            if position < len(line)
        )
        for title, pattern in export.when.items()
    )


def _filled_in(
    options: ReadOptions, export: Export, mapping: dict[str, str], columns: Sequence[Column], first_line: Row
) -> ReadOptions:
    money = [column.name for column in columns if column.type == "money" and column.name in options.mapping]
    if any(key(options.mapping[name]) != key(mapping.get(name, "")) for name in money):
        # The user has mapped other amount columns, to which the export's signs and currency may not apply.
        return options
    stated = dict(enumerate((cell.strip() for cell in first_line), start=1))
    return replace(
        options,
        export=export,
        mapping=mapping | dict(options.mapping),
        fill_down=options.fill_down or [name for name in export.fill_down if name in mapping],
        sign=options.sign or export.sign,
        scale=options.scale or export.scale,
        currency=options.currency or currency_named(stated.get(export.currency_in, "")) or export.currency,
        date_order=options.date_order or export.date_order,
        decimal_mark=options.decimal_mark or export.decimal_mark,
        year_starts=parse_day(stated.get(export.year_starts_in, ""), "dmy"),
    )
