from argparse import ArgumentParser
from typing import Any

from batchjobs.jobs.controlling.by_name import ACTIONS, control_job
from batchjobs.kit.actors import user_named
from batchjobs.kit.commands import RefusingCommand, object_id, operator


class Command(RefusingCommand):
    help = "Control a job: withhold, release, run, cancel, resume, copy, abort a task, withdraw a request, or sign off."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("action", choices=ACTIONS)
        parser.add_argument("job_id", metavar="JOB", help="Its id or name.")
        parser.add_argument("--task", metavar="CAPTION", help="Which task to abort or sign off, if there are several.")
        parser.add_argument("--request", metavar="ID", type=object_id, help="Which request to withdraw.")
        parser.add_argument("--user", metavar="NAME", help="Act as this user. A sign-off needs one.")
        parser.add_argument("--comment", default="", help="For a sign-off.")

    def handle(self, *args: Any, action: str, job_id: str, user: str | None, **options: Any) -> None:
        details = {name: options[name] for name in ("task", "request", "comment")}
        job = control_job(action, job_id, by=user_named(user) if user else operator(), **details)
        self.stdout.write(f"Job {job.pk}, {job}: {job.get_status_display()}")
