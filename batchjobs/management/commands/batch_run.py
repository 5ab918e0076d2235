from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from batchjobs.conf import setting
from batchjobs.jobs import names
from batchjobs.jobs.controlling import backfill
from batchjobs.jobs.controlling.requests import run_job_now
from batchjobs.jobs.watching.status import job_status
from batchjobs.kit.actors import Actor, user_named
from batchjobs.kit.business_days import checked_date
from batchjobs.kit.commands import RefusingCommand, add_date_option, add_params_option, operator, params_from
from batchjobs.management.output import status_lines
from batchjobs.models import BatchJob, Status
from batchjobs.server.following import wait_for


class Command(RefusingCommand):
    help = "Request a run of a job, or with --from and --to a backfill."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("job", metavar="JOB", help="Its id or name.")
        add_params_option(parser)
        add_date_option(parser, "The run is for this date.")
        parser.add_argument("--from", dest="first", metavar="D", help="The first date of a backfill.")
        parser.add_argument("--to", dest="last", metavar="D", help="Its last date.")
        parser.add_argument("--redo", action="store_true", help="Also do the dates that have Ended.")
        parser.add_argument("--dry-run", action="store_true", help="Only show what the backfill would do.")
        parser.add_argument("--key", help="With the same key again, you get the first request.")
        parser.add_argument("--user", metavar="NAME", help="Request it as this user, who then cannot approve it.")
        parser.add_argument("--wait", action="store_true", help="Follow that run, and exit 0 only if it Ended.")
        parser.add_argument("--json", action="store_true")

    def handle(self, *args: Any, job: str, param: list[str], user: str | None, wait: bool, **options: Any) -> None:
        found, by = names.find(job), Actor.of(user_named(user)) if user else operator()
        if any(options[name] for name in ("first", "last", "redo", "dry_run")):
            self._backfill(found, params_from(param), by, wait, options)
            return
        request = run_job_now(found, params_from(param), options["key"], date=options["date"], by=by)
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

    def _backfill(self, job: BatchJob, params: dict[str, Any], by: Actor, wait: bool, options: dict[str, Any]) -> None:
        first, last = checked_date(options["first"]), checked_date(options["last"])
        if not (first and last) or options["date"] or options["key"]:
            raise CommandError("A backfill takes both --from and --to, and neither --date nor --key.")
        if options["dry_run"]:
            made = backfill.preview(job, first, last, params, redo=options["redo"])
        else:
            made = backfill.request(job.pk, first, last, params, redo=options["redo"], by=by)
        if options["json"]:
            left_out = {why: list(map(str, days)) for why, days in made.left_out.items()}
            followers = [follower.name or follower.pk for follower in made.followers]
            self.write_json(
                {
                    "requests": made.request_ids,
                    "dates": list(map(str, made.days)),
                    "left_out": left_out,
                    "followers": followers,
                }
            )
        else:
            self.stdout.write("\n".join([*made.in_words(by), *map(str, made.days if options["dry_run"] else ())]))
        if wait and made.request_ids:
            self._follow(job, made)

    def _follow(self, job: BatchJob, made: backfill.Backfill) -> None:
        wait_for(job.pk, setting("THREADS"), request_id=made.request_ids[-1])
        statuses = (job_status(job, request=request)["status"] for request in made.request_ids)
        if undone := [day for day, status in zip(made.days, statuses, strict=True) if status != Status.ENDED]:
            raise CommandError(f"These dates have not Ended: {backfill.in_ranges(undone)}.")
