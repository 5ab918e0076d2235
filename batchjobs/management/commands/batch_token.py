from argparse import ArgumentParser
from typing import Any

from batchjobs.jobs.access.clients import issue_token
from batchjobs.kit.commands import RefusingCommand, add_token_options, names


class Command(RefusingCommand):
    help = "Create a client of the HTTP API and print its token, once."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_token_options(parser)
        parser.add_argument("--jobs", default="", metavar="A,B", help="The named jobs that it may run.")
        parser.add_argument("--events", default="", metavar="X,Y", help="The events that it may raise.")

    def handle(self, *args: Any, name: str, renew: bool, revoke: bool, **options: Any) -> None:
        wanted = {sort: names(options[sort]) for sort in ("jobs", "events")}
        self.stdout.write(issue_token(name, wanted, companies=names(options["companies"]), renew=renew, revoke=revoke))
