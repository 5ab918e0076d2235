from argparse import ArgumentParser
from typing import Any

from django.utils.translation import ngettext_lazy

from batchjobs.kit.commands import operator
from staging import mending
from staging.errors import errorlog
from staging.kinds import kind_named
from staging.management.base import PostingCommand
from staging.models import RowStatus


class Command(PostingCommand):
    help = "Post a kind's rows in Error again, and no others."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--code", help="Only rows with this error code.")

    def handle(self, *args: Any, **options: Any) -> None:
        kind = kind_named(options["kind"])
        rows = kind.rows.filter(status=RowStatus.ERROR)
        if options["code"]:
            rows = errorlog.failing(rows, errorlog.open_entries(kind).filter(code__iexact=options["code"]))
        effect = mending.repost(kind, rows, by=operator(), always_start=True, threads=options["threads"])
        said = ngettext_lazy("Re-posting {count} row.", "Re-posting {count} rows.")
        self.follow(effect.started, options, effect.in_words(said))
