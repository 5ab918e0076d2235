import sys
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError

from batchjobs.kit.commands import RefusingCommand
from batchjobs.management.crontab import entries, source


class Command(RefusingCommand):
    help = "Print named jobs for the lines of a crontab, and say what could not be carried over."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", metavar="FILE", help="Or - for standard input.")
        parser.add_argument("--system", action="store_true", help="Each line names a user, as in /etc/cron.d.")

    def handle(self, *args: Any, file: str, system: bool, **options: Any) -> None:
        try:
            text = sys.stdin.read() if file == "-" else Path(file).read_text("utf-8-sig")
        except (OSError, UnicodeError) as error:
            raise CommandError(f"{file} cannot be read: {error}") from None
        lines = list(entries.read(text, has_users=system or file.startswith(("/etc/crontab", "/etc/cron.d/"))))
        self.stdout.write(source.as_python(lines))
        for line in (line for line in lines if isinstance(line, entries.LeftOut)):
            self.stderr.write(f"Line {line.number} is not carried over. {line.why}")
