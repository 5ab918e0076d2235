import re
from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path
from typing import Any

from django.core.exceptions import ValidationError

from batchjobs.kit.commands import RefusingCommand, english_count, operator, whole_number
from batchjobs.kit.refusals import message_of
from batchjobs.kit.spelling import typed
from staging import approvals
from staging.imports import calls
from staging.imports.options import ImportOptions, flag_for
from staging.kinds import kinds, money
from staging.models import ImportStatus, Reading
from staging.readers import SCALES

MOST_SHOWN = 20
_OPTIONS = {*ImportOptions().as_json(), "map", "profile", "dry_run", "user"}


def field_and_column(text: str) -> tuple[str, str]:
    field, separator, column = text.partition("=")
    if not separator:
        raise ArgumentTypeError(f"must be FIELD=COLUMN, not {text!r}")
    return field.strip(), column


def day(text: str) -> str:
    try:
        return typed.read_moment(text).date().isoformat()
    except ValidationError as refusal:
        raise ArgumentTypeError(message_of(refusal)) from None


def amount(text: str) -> str:
    """Parse an amount. Plain digits with a point are taken as a script writes them, so 1.125 is not ambiguous here."""
    try:
        return text if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", text) else f"{typed.read_number(text):f}"
    except ValidationError as refusal:
        raise ArgumentTypeError(message_of(refusal)) from None


def _flags_of_kinds() -> dict[str, str]:
    return {flag: str(text) for kind in kinds.values() for flag, text in kind.code.import_flags.items()}


class Command(RefusingCommand):
    help = "Stage a file: all of it, or nothing. Lines with unreadable values are staged in Error."

    def add_arguments(self, parser: ArgumentParser) -> None:
        def add_option(name: str, **settings: Any) -> None:
            """A kind may have a flag with an option's name. The option may then have no value, and is that flag."""
            if name in map(flag_for, _flags_of_kinds()):
                settings |= {"nargs": "?", "const": True}
            parser.add_argument(name, **settings)

        parser.add_argument("kind")
        parser.add_argument("file", type=Path)
        parser.add_argument(
            "--profile", metavar="NAME", help="Options saved from the upload page. Others given here win."
        )
        parser.add_argument(
            "--map", action="append", type=field_and_column, metavar="FIELD=COLUMN", help="By its header, or #N from 1."
        )
        parser.add_argument("--currency", metavar="CODE", help="For rows without one.")
        parser.add_argument("--posting-date", type=day, metavar="DATE", help="For rows without one.")
        parser.add_argument("--group-lines", action="store_true", help="Add up the lines of each document.")
        parser.add_argument("--date-order", choices=["dmy", "mdy"])
        parser.add_argument("--decimal-mark", choices=[".", ","], metavar=".|,")
        parser.add_argument("--encoding", metavar="NAME")
        parser.add_argument("--sheet", metavar="NAME")
        parser.add_argument("--expect-lines", type=whole_number(0, 10**9), metavar="N")
        parser.add_argument("--expect-total", type=amount, metavar="AMOUNT")
        parser.add_argument("--again", action="store_true", help="Import a file that was imported before.")
        add_option(
            "--sign", metavar="COLUMN=VALUE", help="Lines with that value, or with one of A,B, are negative. Or none."
        )
        add_option(
            "--scale", choices=SCALES, help="Multiply the amounts: by 0.01 for cents, by -1 to turn their signs."
        )
        add_option(
            "--skip", action="append", metavar="COLUMN=VALUE", help="Leave out the lines with that value. Or none."
        )
        parser.add_argument(
            "--no-header", action="store_true", help="The first line is data. Name the columns as in --map FIELD=#1."
        )
        add_option("--fill-down", action="append", metavar="FIELD", help="An empty cell takes the value above it.")
        add_option(
            "--expect-rows", type=whole_number(0, 10**9), metavar="N", help="Of documents, where lines make them."
        )
        parser.add_argument(
            "--user",
            metavar="NAME",
            help="Whose file it is. They cannot approve it, and it is held to their companies.",
        )
        parser.add_argument(
            "--accept-lost-zeros",
            action="store_true",
            help="In a corrected export, take 42 for 00042, or 04-Mar for 3-4.",
        )
        parser.add_argument("--dry-run", action="store_true", help="Read and check the file, and store nothing.")
        parser.add_argument("--json", action="store_true")
        for flag, text in _flags_of_kinds().items():
            if flag not in _OPTIONS:
                parser.add_argument(flag_for(flag), action="store_true", help=text)

    def handle(self, *args: Any, **options: Any) -> None:
        given = {name: options[name] for name in _OPTIONS & options.keys() if options[name] is not False}
        given["flags"] = [flag for flag in _flags_of_kinds() if options[flag] and flag not in _OPTIONS]
        source, reading = calls.import_by_name(options["kind"], options["file"], given, by=operator())
        if options["json"]:
            self.write_json(calls.summary(source, reading))
        elif source and source.status != ImportStatus.STAGED:
            self.stdout.write(f"Import {source.pk} waits for approval: {approvals.size_of(source.approvals.get())}.")
            self._list_problems(reading, most=MOST_SHOWN)
        else:
            self._describe(
                f"Import {source.pk}" if source else "Dry run, nothing stored", reading, kinds[options["kind"]].noun
            )
            self._list_problems(reading, most=MOST_SHOWN if source else len(reading.problems))

    def _list_problems(self, reading: Reading, most: int) -> None:
        for line, code, message in reading.problems[:most]:
            self.stdout.write(f"Line {line}: {code}: {' '.join(message.split())}")
        if len(reading.problems) > most or (reading.rows and reading.errors > len(reading.problems)):
            self.stdout.write("And more." if most == len(reading.problems) else "And more, which --json lists.")

    def _describe(self, title: str, reading: Reading, noun: str) -> None:
        if reading.recognised:
            self.stdout.write(f"Recognised as {reading.recognised}.")
        lines = english_count(reading.lines, "line")
        if reading.lines and not reading.rows:
            self.stdout.write(
                f"{title}: {lines} of an export mended {english_count(reading.mended, noun)}. "
                "Post them with staging_repost."
            )
        else:
            self.stdout.write(
                f"{title}: {lines} staged as {english_count(reading.rows, noun)}, {reading.errors:,} in Error."
            )
        if reading.totals:
            self.stdout.write(f"Total: {money.stored_in_words(reading.totals)}")
        for created in reading.created_in_words:
            self.stdout.write(f"New {created}")
        for line, reason, text in reading.skipped_lines[:MOST_SHOWN]:
            self.stdout.write(f"Skipped line {line} ({reason}): {text[:100]}")
        if reading.skipped > MOST_SHOWN:
            self.stdout.write(f"Skipped {reading.skipped - MOST_SHOWN:,} more lines.")
        for line, row_id, label, old, new in reading.changes[:MOST_SHOWN]:
            self.stdout.write(f"Line {line}, row {row_id}, {label}: “{old}” → “{new}”")
        if (unshown := len(reading.changes) + reading.unlisted_changes - MOST_SHOWN) > 0:
            self.stdout.write(f"And {english_count(unshown, 'more change')}.")
        for warning in reading.warnings:
            self.stdout.write(f"Warning: {warning}")
