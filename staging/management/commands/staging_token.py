from argparse import ArgumentParser
from typing import Any

from batchjobs.extension import issue_token
from batchjobs.kit.commands import RefusingCommand, add_token_options, names


class Command(RefusingCommand):
    help = "Create a client of the HTTP API and print its token, once."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_token_options(parser)
        parser.add_argument("--kinds", default="", metavar="A,B", help="The kinds that it may send.")

    def handle(self, *args: Any, name: str, renew: bool, revoke: bool, **options: Any) -> None:
        wanted, companies = {"kinds": names(options["kinds"])}, names(options["companies"])
        self.stdout.write(issue_token(name, wanted, companies=companies, renew=renew, revoke=revoke))
