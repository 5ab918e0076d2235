from argparse import ArgumentParser
from typing import Any

from batchjobs.jobs.watching.status import job_status
from batchjobs.kit.commands import RefusingCommand, add_date_option, object_id
from batchjobs.management.output import status_lines


class Command(RefusingCommand):
    help = "Show a job, its latest run and that run's tasks."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("job_id", metavar="JOB", help="Its id or name.")
        parser.add_argument("--request", metavar="ID", type=object_id, help="Show the run of this request.")
        add_date_option(parser, "Show the latest run for this date.")
        parser.add_argument("--json", action="store_true")

    def handle(self, *args: Any, job_id: str, request: int | None, **options: Any) -> None:
        status = job_status(job_id, request=request, date=options["date"])
        if options["json"]:
            self.write_json(status)
        else:
            self.stdout.write("\n".join(status_lines(status)))
