from argparse import ArgumentParser
from typing import Any

from django.contrib.auth import get_user_model
from django.core.management.base import BaseCommand, CommandError
from django.db import OperationalError

from batchjobs.conf import setting
from batchjobs.kit import db
from batchjobs.kit.commands import whole_number
from batchjobs.server.connections import wait_for_database
from batchproject.web import serve


class Command(BaseCommand):
    help = "Run the web server and one batch server."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--port", type=whole_number(0, 65_535), default=8000)
        parser.add_argument("--host", default="127.0.0.1", help="The address to listen on. Default: loopback.")
        parser.add_argument("--threads", type=whole_number(1, 256), help="Of the batch server.")
        parser.add_argument("--web-only", action="store_true", help="Run no batch server.")

    def handle(self, *args: Any, host: str, port: int, threads: int | None, **options: Any) -> None:
        try:
            wait_for_database()
        except OperationalError as error:
            raise CommandError(db.explain(error)) from error
        hint = "" if get_user_model().objects.exists() else "\nThere is no user yet. Make one with createsuperuser."

        def announce(url: str) -> None:
            self.stdout.write(f"The admin is at {url}{hint}")
            self.stdout.flush()

        serve(host, port, 0 if options["web_only"] else threads or setting("THREADS"), announce)
