from argparse import ArgumentParser
from typing import Any

from batchjobs.kit.commands import RefusingCommand
from staging.kinds import kind_named, money
from staging.models import RowStatus
from staging.reports import totals


class Command(RefusingCommand):
    help = "Count a kind's rows by status and error code, and total what has been posted."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("kind")
        parser.add_argument("--json", action="store_true")

    def handle(self, *args: Any, **options: Any) -> None:
        report = totals.report(kind_named(options["kind"]))
        if options["json"]:
            self.write_json(report)
            return
        self.stdout.write(f"{'Received':<24}{report['received']:>12,}")
        for status in RowStatus:
            self.stdout.write(f"  {status.label!s:<22}{report['status'][status.value]:>12,}")
            for code, rows in report["errors"].items() if status == RowStatus.ERROR else ():
                self.stdout.write(f"    {code:<20}{rows:>12,}")
        if report["posted"]:
            self.stdout.write(f"Posted: {money.stored_in_words(report['posted'])}")
