from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError

from batchjobs.kit.commands import RefusingCommand
from staging.kinds import kind_named
from staging.mending import export
from staging.models import RowStatus


class Command(RefusingCommand):
    help = "Write a kind's rows, with their error reasons, as CSV or XLSX."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("kind")
        parser.add_argument("--status", choices=RowStatus.values)
        parser.add_argument(
            "--output", type=Path, metavar="FILE", help="A .csv or .xlsx file. Default: CSV on standard output."
        )

    def handle(self, *args: Any, status: str | None, output: Path | str | None, **options: Any) -> None:
        kind = kind_named(options["kind"])
        sheet = export.sheet_of(kind, kind.rows.filter(status=status) if status else kind.rows)
        if output is None:
            for text in export.as_csv(sheet):
                self.stdout.write(text, ending="")
            return
        path = Path(output)
        if path.suffix.lower() not in (".csv", ".xlsx"):
            raise CommandError(f"{path} must end in .csv or .xlsx.")
        try:
            if path.suffix.lower() == ".xlsx":
                with path.open("wb") as workbook:
                    export.write_xlsx(sheet, workbook)
            else:
                # Excel needs the byte order mark to recognise UTF-8.
                with path.open("w", encoding="utf-8-sig", newline="") as file:
                    file.writelines(export.as_csv(sheet))
        except OSError as error:
            raise CommandError(f"Cannot write {path}: {error.strerror}.") from None
