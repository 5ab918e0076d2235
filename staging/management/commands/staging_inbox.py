from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError
from django.db.models import Max

from batchjobs.api import BatchHeader
from batchjobs.extension import is_copy, wait_for
from batchjobs.kit.commands import RefusingCommand, operator
from staging.inboxes.folders import inbox_named
from staging.inboxes.records import unfinished
from staging.inboxes.tasks import pass_over
from staging.kinds import kind_named
from staging.management.base import fail_unless_ended
from staging.models import InboxFile


class Command(RefusingCommand):
    help = "Make one pass over an inbox: import and post its files, and move them."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name")

    def handle(self, *args: Any, name: str, **options: Any) -> None:
        inbox, files = inbox_named(name), InboxFile.objects.filter(inbox=name)
        if is_copy():
            raise CommandError("This system is a copy, and reads no inbox.")
        left_over = list(unfinished(inbox).values_list("pk", flat=True))
        if not (left_over or inbox.settled_files()):
            self.stdout.write(f"The inbox {name} has no file that is ready.")
            return
        newest = files.aggregate(id=Max("pk", default=0))["id"]
        header = BatchHeader(f"Import the inbox {name}", group=kind_named(inbox.kind).code.group)
        header.add_task(pass_over, params={"name": name})
        job = wait_for(header.save(by=operator()).pk, threads=2)
        for file in (files.filter(pk__gt=newest) | files.filter(pk__in=left_over)).order_by("pk"):
            self.stdout.write(f"{file}: {file.outcome}")
        fail_unless_ended(job)
