from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from batchjobs.kit.commands import RefusingCommand, names
from staging.kinds import kind_named
from staging.models import Client


class Command(RefusingCommand):
    help = "Create a client of the HTTP API and print its token, once."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name")
        parser.add_argument("--kinds", default="", metavar="A,B", help="The kinds that it may send.")
        what = parser.add_mutually_exclusive_group()
        what.add_argument(
            "--renew", action="store_true", help="Give an existing client a new token in place of its old one."
        )
        what.add_argument("--revoke", action="store_true", help="Refuse an existing client's token from now on.")

    def handle(self, *args: Any, name: str, renew: bool, revoke: bool, **options: Any) -> None:
        client = Client.objects.filter(name=name).first()
        if (renew or revoke) != (client is not None):
            raise CommandError(
                f"A client named “{name}” exists. Use --renew for a new token."
                if client
                else f"There is no client “{name}”."
            )
        client = client or Client(name=name)
        client.kinds = [kind_named(kind).name for kind in names(options["kinds"])] or client.kinds
        if not client.kinds:
            raise CommandError("Say which kinds the client may send, with --kinds.")
        client.revoked = revoke
        token = "" if revoke else client.new_token()
        client.full_clean()
        client.save()
        self.stdout.write(token or f"The token of “{name}” is revoked.")
