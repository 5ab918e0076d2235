from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from batchjobs.kit.commands import RefusingCommand
from batchjobs.kit.text import storable
from batchjobs.server.health import why_dead


class Command(RefusingCommand):
    help = "Exit 0 if a batch server is alive, and otherwise 1 with the reason."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--server", metavar="NAME", default="", help="Ask about this server alone.")

    def handle(self, *args: Any, server: str, **options: Any) -> None:
        if why := why_dead(storable(server)):
            raise CommandError(why)
        self.stdout.write(f"The batch server {server} is alive." if server else "A batch server is alive.")
