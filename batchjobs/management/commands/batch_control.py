from argparse import ArgumentParser
from typing import Any

from batchjobs.jobs.controlling.by_name import ACTIONS, control_job
from batchjobs.kit.actors import user_named
from batchjobs.kit.commands import RefusingCommand, add_date_option, object_id, operator


class Command(RefusingCommand):
    help = "Control a job, repair one of its runs, or sign off."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("action", choices=ACTIONS)
        parser.add_argument("job_id", metavar="JOB", help="Its id or name.")
        parser.add_argument("--task", metavar="CAPTION", help="Which task to skip, abort or sign off.")
        parser.add_argument("--request", metavar="ID", type=object_id, help="Which request to withdraw.")
        parser.add_argument("--user", metavar="NAME", help="Act as this user. A sign-off needs one.")
        parser.add_argument("--comment", default="", help="For a sign-off, a skip, a dismissal or a file in doubt.")
        add_date_option(parser, "Which run to repair or dismiss.")
        parser.add_argument("--run", metavar="ID", type=object_id, help="The same, by its id.")
        parser.add_argument(
            "--from", dest="from_task", metavar="CAPTION", help="Run this task again, and all after it."
        )
        parser.add_argument("--followers", action="store_true", help="Then run again the jobs that followed the run.")

    def handle(self, *args: Any, action: str, job_id: str, user: str | None, **options: Any) -> None:
        details = {
            name: options[name] for name in ("task", "request", "comment", "date", "run", "from_task", "followers")
        }
        job = control_job(action, job_id, by=user_named(user) if user else operator(), **details)
        self.stdout.write(f"Job {job.pk}, {job}: {job.get_status_display()}")
