from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from batchjobs.conf import setting
from batchjobs.jobs import names
from batchjobs.jobs.controlling.requests import run_job_now
from batchjobs.jobs.watching.status import job_status
from batchjobs.kit.actors import user_named
from batchjobs.kit.commands import RefusingCommand, add_params_option, operator, params_from
from batchjobs.management.output import status_lines
from batchjobs.models import Status
from batchjobs.server.following import wait_for


class Command(RefusingCommand):
    help = "Request a run of a job."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("job", metavar="JOB", help="Its id or name.")
        add_params_option(parser)
        parser.add_argument("--key", help="With the same key again, you get the first request.")
        parser.add_argument("--user", metavar="NAME", help="Request it as this user, who then cannot approve it.")
        parser.add_argument("--wait", action="store_true", help="Follow that run, and exit 0 only if it Ended.")
        parser.add_argument("--json", action="store_true")

    def handle(self, *args: Any, job: str, param: list[str], user: str | None, wait: bool, **options: Any) -> None:
        found = names.find(job)
        request = run_job_now(found, params_from(param), options["key"], by=user_named(user) if user else operator())
        status: dict[str, Any] = {}
        if not options["json"]:
            self.stdout.write(f"Request {request}, for job {found.pk}, {found}.")
        if wait:
            wait_for(found.pk, setting("THREADS"), request_id=request)
            status = job_status(found, request=request)
        if options["json"]:
            self.write_json({"request": request} | status)
        elif status:
            self.stdout.write("\n".join(status_lines(status)))
        if status and status["status"] != Status.ENDED:
            raise CommandError(f"The run of request {request} has the status {Status(status['status']).label}.")
