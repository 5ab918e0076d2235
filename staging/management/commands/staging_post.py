from argparse import ArgumentParser
from typing import Any

from batchjobs.kit.commands import object_id, operator, whole_number
from staging.kinds import RegisteredDocumentKind, RegisteredKind, kind_named
from staging.management.base import PostingCommand
from staging.models import Import
from staging.posting.coordinator import STRATEGIES
from staging.posting.start import start_posting
from staging.posting.trial import dry_run, unposted_among


class Command(PostingCommand):
    help = "Start a job that posts a kind's rows."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--strategy", choices=STRATEGIES, default="top-picking")
        parser.add_argument("--bundle-size", type=whole_number(1, 10**9), help="Default: a bundle per thread.")
        parser.add_argument(
            "--import", dest="source_import", type=object_id, metavar="ID", help="Post this import alone."
        )
        parser.add_argument(
            "--error-limit", type=whole_number(0, 10**9), help="End in Error once more rows have failed."
        )
        parser.add_argument(
            "--dry-run", action="store_true", help="Say which rows would fail and why. Changes nothing."
        )

    def handle(self, *args: Any, **options: Any) -> None:
        kind = kind_named(options["kind"])
        if options["dry_run"]:
            self._try(kind, options)
            return
        names = ("threads", "strategy", "bundle_size", "source_import", "error_limit")
        params = {name: options[name] for name in names if options[name] is not None}
        self.follow(start_posting(kind, by=operator(), **params), options)

    def _try(self, kind: RegisteredKind, options: dict[str, Any]) -> None:
        number = options["source_import"]
        rows = unposted_among(kind.rows_of(Import.objects.get(pk=number, kind=kind.name)) if number else kind.rows)
        tried, failures = dry_run(kind, rows)
        reasons = [
            {"id": pk, "code": e.code, "message": str(e.message)} for pk, errors in failures.items() for e in errors
        ]
        if options["json"]:
            lines = {"lines": kind.count_lines(rows)} if isinstance(kind, RegisteredDocumentKind) else {}
            self.write_json({"job": None, "rows": tried, **lines, "would_fail": len(failures), "errors": reasons})
            return
        for reason in reasons:
            self.stdout.write("Row {id}: {code}: {message}".format(**reason))
        size = kind.size_of(rows, unposted=True)
        self.stdout.write(f"Of {size}, {len(failures):,} would fail. Nothing was changed.")
