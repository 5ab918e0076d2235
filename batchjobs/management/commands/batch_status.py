from argparse import ArgumentParser
from typing import Any

from batchjobs import queries
from batchjobs.management.base import RefusingCommand, row_id
from batchjobs.models import BatchJob, TaskRun
from batchjobs.states import Status
from batchjobs.text import counted


class Command(RefusingCommand):
    help = "Show a job, its latest run and that run's tasks."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("job_id", type=row_id)
        parser.add_argument("--json", action="store_true")

    def handle(self, *args: Any, job_id: int, **options: Any) -> None:
        status = queries.job_status(job_id)
        job = BatchJob.objects.get(pk=job_id)
        counts = queries.counts_of(job.last_run) if job.last_run else {}
        if options["json"]:
            self.write_json(status | {"counts": counts})
            return
        self.stdout.write(
            f"Job {job_id}, {job}: {Status(status['status']).label}. {queries.why_job_waits(job)}".strip()
        )
        if run := status["run"]:
            tally = "".join(f", {name} {number:,}" for name, number in counts.items())
            self.stdout.write(f"Run {run['id']}: {Status(run['status']).label}{tally}")
            for task in TaskRun.objects.filter(run_id=run["id"]).order_by("id"):
                attempts = counted(task.attempt, "attempt")
                self.stdout.write(
                    f"  {task.get_status_display():<11}{task.caption} ({attempts}) {task.reason}".rstrip()
                )
