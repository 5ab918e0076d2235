import math
import os
import signal
from argparse import SUPPRESS, ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from batchjobs.conf import setting
from batchjobs.engine.connections import sessions
from batchjobs.kit.commands import RefusingCommand, english_count, names, whole_number
from batchjobs.server import connections, project_apps
from batchjobs.server.supervisor import ServerFailure, Supervisor

_SECONDS_TO_SHUT_DOWN = 8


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
        parent = options["parent"]

        def is_orphan() -> bool:
            return bool(parent) and os.getppid() != parent

        connections.prepare_connections("batchjobs server")
        sessions.start_watching()
        connections.wait_for_database(should_stop=lambda: options["burst"] or is_orphan())
        connections.refuse_transaction_pooling()
        project_apps.refuse_if_any_is_missing()
        supervisor = Supervisor(name, threads or setting("THREADS"), groups, burst=options["burst"])
        stops, server = (signal.SIGTERM, signal.SIGINT), supervisor.server
        handlers = [signal.signal(number, lambda got, _: _stop(supervisor, got, parent)) for number in stops]
        if options["verbosity"]:
            size = english_count(server.threads, "thread")
            self.stderr.write(f"Batch server {server} is up with {size}.", str)
        try:
            supervisor.run(should_stop=is_orphan)
        except ServerFailure as error:
            raise CommandError(str(error)) from error
        finally:
            signal.alarm(0)
            for number, handler in zip(stops, handlers, strict=True):
                signal.signal(number, handler)


def _stop(supervisor: Supervisor, signal_number: int, parent: int | None) -> None:
    """Ask the server to stop, and set an alarm that ends the process and its cluster if stopping hangs.

    The alarm rings soon after the grace period. After a second request, it does not wait for the grace period.
    """
    # The server of another command gets SIGTERM from that command, and perhaps from a service manager too.
    if parent and signal_number == signal.SIGTERM and supervisor.is_stopping:
        return
    supervisor.request_stop()
    is_second_request = signal.alarm(0) > 0
    signal.signal(signal.SIGALRM, lambda *_: os._exit(1))
    signal.alarm(_SECONDS_TO_SHUT_DOWN + (0 if is_second_request else math.ceil(setting("GRACE_SECONDS"))))
