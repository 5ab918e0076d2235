"""Reading a crontab's lines."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from django.core.exceptions import ValidationError

from batchjobs.kit.refusals import message_of
from batchjobs.management.crontab.shell_lines import Launch
from batchjobs.scheduling.recurrence import Recurrence

_VARIABLE = re.compile(r"([A-Za-z_]\w*)\s*=\s*(.*)")
_ENTRY = re.compile(r"(@\w+|(?:\S+\s+){4}\S+)\s+(.+)")
_USUAL_USERS = ("root", "www-data", "postgres", "nobody")
_CRONS_OWN = ("CRON_TZ", "MAILTO", "MAILFROM", "SHELL", "RANDOM_DELAY", "CONTENT_TYPE")


@dataclass
class Entry:
    number: int
    cron: str
    zone: str
    comment: str
    mail_to: str
    launch: Launch


class LeftOut(NamedTuple):
    number: int
    line: str
    why: str


def read(text: str, *, has_users: bool) -> Iterator[Entry | LeftOut]:
    variables: dict[str, str] = {}
    comment = ""
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if found := _VARIABLE.fullmatch(line):
            variables[found[1]] = re.sub(r"""^(["'])(.*)\1$""", r"\2", found[2])
        elif line and not line.startswith("#"):
            try:
                yield _entry(number, line, variables, comment, has_users=has_users)
            except ValidationError as refusal:
                yield LeftOut(number, line, message_of(refusal))
            except ValueError as error:
                yield LeftOut(number, line, f"{error}.")
        comment = line.lstrip("# ") if line.startswith("#") else ""


def _entry(number: int, line: str, variables: dict[str, str], comment: str, *, has_users: bool) -> Entry:
    if not (found := _ENTRY.fullmatch(line)):
        raise ValueError("It is not a time and a command")
    cron, command = " ".join(found[1].split()).replace("@midnight", "@daily"), found[2]
    if cron == "@reboot":
        raise ValueError("A job has no time such as @reboot. Start it from your service manager")
    if re.search(r"(?<!\\)%", command):
        raise ValueError("Cron ends a command at an unescaped %, and gives it the rest as input")
    zone = variables.get("CRON_TZ", "")
    (Recurrence(cron=cron, time_zone=zone) if zone else Recurrence(cron=cron)).validate()
    launch = Launch(variables.get("SHELL", "/bin/sh"))
    launch.env = {name: value for name, value in variables.items() if name not in _CRONS_OWN}
    user, *rest = command.split(maxsplit=1)
    if rest and (has_users or user in _USUAL_USERS):
        command = rest[0]
        launch.remarks.append(f"It ran as {user}, and will run as the batch server's user.")
    launch.read(command.replace("\\%", "%"))
    return Entry(number, cron, zone, comment, variables.get("MAILTO", ""), launch)
