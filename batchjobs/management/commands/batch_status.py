from argparse import ArgumentParser
from typing import Any

from batchjobs.jobs.status import counts_of, job_status
from batchjobs.jobs.waiting import why_job_waits
from batchjobs.kit.commands import RefusingCommand, object_id
from batchjobs.kit.text import counted
from batchjobs.models import BatchJob, Status, TaskRun


class Command(RefusingCommand):
    help = "Show a job, its latest run and that run's tasks."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("job_id", type=object_id)
        parser.add_argument("--json", action="store_true")

    def handle(self, *args: Any, job_id: int, **options: Any) -> None:
        status = job_status(job_id)
        job = BatchJob.objects.get(pk=job_id)
        counts = counts_of(job.last_run) if job.last_run else {}
        if options["json"]:
            self.write_json(status | {"counts": counts})
            return
        self.stdout.write(f"Job {job_id}, {job}: {Status(status['status']).label}. {why_job_waits(job)}".strip())
        if run := status["run"]:
            tally = "".join(f", {name} {number:,}" for name, number in counts.items())
            self.stdout.write(f"Run {run['id']}: {Status(run['status']).label}{tally}")
            for task in TaskRun.objects.filter(run_id=run["id"]).order_by("id"):
                attempts = counted(task.attempt, "attempt")
                self.stdout.write(
                    f"  {task.get_status_display():<11}{task.caption} ({attempts}) {task.reason}".rstrip()
                )
