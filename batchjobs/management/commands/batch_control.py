from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from batchjobs.jobs import controls, editing
from batchjobs.kit.commands import RefusingCommand, object_id, operator
from batchjobs.models import RUNNING, BatchJob, TaskRun


class Command(RefusingCommand):
    help = "Withhold, release, run, cancel, resume or copy a job, or abort its executing tasks."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("action", choices=["withhold", "release", "run", "cancel", "resume", "copy", "abort"])
        parser.add_argument("job_id", type=object_id)
        parser.add_argument("--task", metavar="CAPTION", help="Which task to abort, if several are executing.")

    def handle(self, *args: Any, action: str, job_id: int, task: str | None, **options: Any) -> None:
        if action == "abort":
            controls.abort(self._executing(job_id, task), by=operator())
        elif action == "copy":
            job_id = editing.copy(job_id, by=operator()).pk
        else:
            getattr(controls, action)(job_id, by=operator())
        job = BatchJob.objects.get(pk=job_id)
        self.stdout.write(f"Job {job.pk}, {job}: {job.get_status_display()}")

    def _executing(self, job_id: int, caption: str | None) -> int:
        executing = list(TaskRun.objects.filter(run__job_id=job_id, status__in=RUNNING))
        chosen = [task for task in executing if caption in (None, task.caption)]
        if len(chosen) != 1:
            found = ", ".join(f"“{task}”" for task in executing) or "none"
            raise CommandError(f"Name one executing task of job {job_id} with --task. Executing now: {found}.")
        return chosen[0].pk
