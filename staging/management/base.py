"""What the commands that start a posting job share."""

from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from batchjobs.extension import is_served, wait_for
from batchjobs.kit.commands import RefusingCommand, whole_number
from batchjobs.models import BatchJob, Status
from staging.kinds import kind_named
from staging.posting.coordinator import MOST_THREADS
from staging.posting.counts import IN_ERROR, POSTED, ROWS


def fail_unless_ended(job: BatchJob) -> None:
    if job.status != Status.ENDED:
        failed = job.last_run and job.last_run.failures().first()
        raise CommandError(failed.reason if failed else f"Job {job.pk} was canceled.")


class PostingCommand(RefusingCommand):
    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("kind")
        parser.add_argument("--threads", type=whole_number(1, MOST_THREADS), default=4, help="Default: 4.")
        parser.add_argument("--wait", action="store_true", help="Show progress, and run a batch server if none is up.")
        parser.add_argument("--json", action="store_true")

    def follow(self, job: BatchJob, options: dict[str, Any], note: str = "") -> None:
        prose = self.stderr if options["json"] else self.stdout
        prose.write(f"{note} Started job {job.pk}.".strip(), str)
        if not options["wait"]:
            if not is_served(job.group.name):
                prose.write("No batch server is running. Start one with batch_server, or use --wait.", str)
            if options["json"]:
                self.write_json({"job": job.pk})
            return
        job = wait_for(job.pk, options["threads"])
        counts = job.last_run.counts if job.last_run else {}
        tally = f"{counts.get(POSTED, 0):,} posted, {counts.get(IN_ERROR, 0):,} in Error"
        if kind_named(options["kind"]).posts_on_arrival:
            tally += ", beside any that were posted on arrival"
        elif not counts.get(ROWS):
            tally = "There were no rows to post"
        prose.write(f"Job {job.pk}: {job.get_status_display()}. {tally}.", str)
        if options["json"]:
            self.write_json({"job": job.pk, "status": job.status, "counts": counts})
        fail_unless_ended(job)
