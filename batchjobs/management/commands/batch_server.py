import os
import signal
from argparse import SUPPRESS, ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from batchjobs.conf import setting
from batchjobs.kit.commands import RefusingCommand, names, whole_number
from batchjobs.kit.text import counted
from batchjobs.server.supervisor import ServerFailure, Supervisor


class Command(RefusingCommand):
    help = "Run a batch server until SIGTERM or Ctrl-C."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--name", default="", help="Default: the host's name.")
        parser.add_argument("--threads", type=whole_number(1, 256), help="Worker processes.")
        parser.add_argument("--groups", type=names, default=[], metavar="A,B", help="Default: all groups.")
        parser.add_argument("--burst", action="store_true", help="Exit once there is nothing to do.")
        parser.add_argument("--parent", type=int, help=SUPPRESS)

    def handle(self, *args: Any, name: str, threads: int | None, groups: list[str] | str, **options: Any) -> None:
        if len(name) > 100:
            raise CommandError("A server's name has at most 100 characters.")
        groups = names(groups) if isinstance(groups, str) else groups
        supervisor = Supervisor(name, threads or setting("THREADS"), groups, burst=options["burst"])
        stops = (signal.SIGTERM, signal.SIGINT)
        handlers = [signal.signal(number, lambda *_: supervisor.request_stop()) for number in stops]
        server, parent = supervisor.server, options["parent"]
        if options["verbosity"]:
            self.stderr.write(f"Batch server {server} is up with {counted(server.threads, 'thread')}.", str)
        try:
            supervisor.run(should_stop=lambda: bool(parent) and os.getppid() != parent)
        except ServerFailure as error:
            raise CommandError(str(error)) from error
        finally:
            for number, handler in zip(stops, handlers, strict=True):
                signal.signal(number, handler)
