"""What the commands share."""

import getpass
import json
import sys
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from io import TextIOWrapper
from typing import Any

from django.core.exceptions import ObjectDoesNotExist, PermissionDenied, ValidationError
from django.core.management.base import BaseCommand, CommandError
from django.db import DatabaseError
from django.utils.translation import gettext as _

from batchjobs.kit import db, watched
from batchjobs.kit.actors import Actor, Sort
from batchjobs.kit.refusals import message_of


class RefusingCommand(BaseCommand):
    """A command that reports a refusal or a database error as one message and a non-zero exit code."""

    # The URL checks would import the admin and the HTTP API, which is most of a short command's time.
    requires_system_checks = ["batchjobs"]

    def run_from_argv(self, argv: list[str]) -> None:
        # A locale that cannot encode the output must not fail a command whose work is done.
        if isinstance(sys.stdout, TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", errors="replace")
        super().run_from_argv(argv)

    def execute(self, *args: Any, **options: Any) -> Any:
        try:
            with watched.acting_as(operator):
                return super().execute(*args, **options)
        except ValidationError as error:
            raise CommandError(message_of(error)) from error
        except ObjectDoesNotExist as error:
            raise CommandError(str(error)) from error
        except PermissionDenied as error:
            raise CommandError(str(error) or "That user does not have the permission.") from error
        except DatabaseError as error:
            raise CommandError(db.explain(error)) from error

    def write_json(self, value: object) -> None:
        self.stdout.write(json.dumps(value))


def whole_number(low: int, high: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isdecimal() and len(text) < 20 and low <= int(text) <= high):
            raise ArgumentTypeError(f"must be a whole number from {low} to {high:,}, not {text!r}")
        return int(text)

    return parse


def operator() -> Actor:
    """Whoever runs this command, under the name of their account on the machine."""
    try:
        name = _("{account} (command line)").format(account=getpass.getuser())
    except (KeyError, OSError):
        name = _("command line")
    return Actor(Sort.COMMAND, name, companies=None)


def add_token_options(parser: ArgumentParser) -> None:
    parser.add_argument("name")
    parser.add_argument("--companies", default="", metavar="A,B", help="Hold it to these. Default: all, or as it was.")
    what = parser.add_mutually_exclusive_group()
    what.add_argument(
        "--renew", action="store_true", help="Give an existing client a new token in place of its old one."
    )
    what.add_argument("--revoke", action="store_true", help="Refuse an existing client's token from now on.")


def add_params_option(parser: ArgumentParser) -> None:
    parser.add_argument("--param", action="append", default=[], metavar="NAME=VALUE", help="Repeat a name for a list.")


def add_date_option(parser: Any, meaning: str) -> None:
    parser.add_argument("--date", metavar="D", help=f"{meaning} A business date, such as 2026-03-14.")


def params_from(pairs: list[str]) -> dict[str, str | list[str]]:
    values: dict[str, list[str]] = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not (name and equals):
            raise CommandError(f"--param takes NAME=VALUE, and not {pair!r}.")
        values.setdefault(name, []).append(value)
    return {name: given[0] if len(given) == 1 else given for name, given in values.items()}


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


object_id = whole_number(0, 2**63 - 1)


def english_count(count: int, noun: str) -> str:
    """A command's output is in English, whatever the project's language."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
