from argparse import ArgumentParser
from dataclasses import replace
from typing import Any

from django.core.management.base import CommandError
from django.utils.translation import gettext as _

from batchjobs.jobs.defining.soundness import broken_jobs
from batchjobs.jobs.defining.sync import sync
from batchjobs.jobs.defining.triggers import ambiguities
from batchjobs.kit.commands import RefusingCommand, english_count, operator
from batchjobs.models import BatchJob


class Command(RefusingCommand):
    help = "Save the jobs that the code defines with @batch_job."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--check",
            action="store_true",
            help="Change nothing, and exit 1 if anything would change or a stored job could not run.",
        )

    def handle(self, *args: Any, check: bool, **options: Any) -> None:
        by = replace(operator(), name=_("batch_sync, by {user}").format(user=operator()))
        lines = sync(by=by, check=check)
        self.stdout.write("\n".join(lines) or "The stored jobs are what the code says.")
        for job, why in ambiguities(BatchJob.named()):
            self.stderr.write(f"{job.name}: {why}")
        for problem in (broken := list(broken_jobs())):
            self.stderr.write(problem)
        if check and broken and not lines:
            raise CommandError(f"The code could not run every stored job. {broken[0]}")
        if check and lines:
            jobs = english_count(len(lines), "job")
            raise CommandError(f"batch_sync would change {jobs} as above. Nothing was changed.")
