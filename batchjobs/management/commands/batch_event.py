from argparse import ArgumentParser
from typing import Any

from batchjobs.jobs.controlling.requests import raise_event
from batchjobs.kit.commands import RefusingCommand, add_date_option, add_params_option, operator, params_from
from batchjobs.models import RunRequest


class Command(RefusingCommand):
    help = "Raise an event, which requests a run of each job that waits for it."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", metavar="NAME")
        add_params_option(parser)
        add_date_option(parser, "The runs are for this date.")
        parser.add_argument("--key", help="An event with the same key again requests nothing more.")

    def handle(self, *args: Any, name: str, param: list[str], key: str | None, **options: Any) -> None:
        ids = raise_event(name, params_from(param), key, date=options["date"], by=operator())
        for request in RunRequest.objects.filter(pk__in=ids).select_related("job").order_by("pk"):
            self.stdout.write(f"Request {request.pk}, for job {request.job_id}, {request.job}.")
        if not ids:
            self.stdout.write(f"No job waits for the event {name}.")
