from argparse import ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand, CommandError

from batchproject.home import batch_home
from batchproject.private_db import PrivateDatabase


class Command(BaseCommand):
    help = "Start, stop or ask after the private database in BATCH_HOME."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("action", choices=["start", "stop", "status"])

    def handle(self, *args: Any, action: str, **options: Any) -> None:
        database = PrivateDatabase(batch_home())
        if action == "stop":
            database.stop()
            self.stdout.write("The private database is stopped.")
            return
        if action == "start":
            database.start()
            database.create_database("batchjobs")
        if not database.is_running():
            raise CommandError("The private database is stopped.")
        self.stdout.write(f"The private database is running: {database.url()}")
