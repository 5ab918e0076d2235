import os
import secrets
import signal
import sys
import time
from argparse import ArgumentParser
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from django.contrib.auth.models import Group, User
from django.core.management import call_command
from django.core.management.base import BaseCommand, CommandError
from django.db import connection, transaction
from django.utils import timezone

from batchjobs.jobs import sign_offs
from batchjobs.kit.actors import Actor
from batchjobs.kit.commands import whole_number
from batchjobs.models import Worker
from batchjobs.server.companion import companion_server
from batchjobs.server.following import wait_for
from batchproject.demo import invoices
from batchproject.web import serve
from staging.kinds import kinds
from staging.posting.start import start_posting

THREADS = 4


class Command(BaseCommand):
    help = "In a database of its own: stage sample invoices, post them, and serve the admin."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--no-serve", action="store_true")
        parser.add_argument("--port", type=whole_number(0, 65_535), default=8000)

    def handle(self, *args: Any, no_serve: bool, port: int, **options: Any) -> None:
        if connection.settings_dict["NAME"] != "demo":
            raise CommandError("Start the demo with ./run demo or batchjobs demo, which give it a database of its own.")
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
        os.environ.setdefault("LOG_LEVEL", "CRITICAL")  # for the servers: one task fails on purpose
        password = secrets.token_urlsafe(9)
        user = User.objects.create_superuser("demo", password=password)
        with companion_server(THREADS, "--verbosity=0") as server:
            self._stage()
            while Worker.objects.count() < THREADS and server.poll() is None:
                time.sleep(0.05)
            self._post(user)
            self._fill_the_pages(user)
        if no_serve:
            return

        def announce(url: str) -> None:
            self.stdout.write(f"\nThe admin is at {url}\nUser: demo\nPassword: {password}")
            self.stdout.write("A month end waits for your sign-off, and a late night for a repair. Ctrl-C stops it.")
            self.stdout.flush()

        serve("127.0.0.1", port, THREADS, announce)

    def _stage(self) -> None:
        with TemporaryDirectory() as folder:
            path = Path(folder) / "invoices.csv"
            invoices.write_file(path, invoices.create_master_data())
            call_command("staging_import", "vendor-invoices", path, stdout=self.stdout)

    def _post(self, user: User) -> None:
        run = wait_for(start_posting(kinds["vendor-invoices"], by=Actor.of(user), threads=THREADS).pk, THREADS).last_run
        call_command("staging_report", "vendor-invoices", stdout=self.stdout)
        if not (run and run.elapsed and run.status == "ended"):
            raise CommandError("The posting job did not end well.")
        rows, seconds = run.counts["rows"], run.elapsed.total_seconds()
        self.stdout.write(f"Speed: {rows:,} rows in {seconds:.1f} s, {rows / seconds:,.0f} rows/s on {THREADS} threads")

    def _fill_the_pages(self, user: User) -> None:
        from batchproject.demo import month_end, night, scenes  # importing them registers the demo's tasks

        with transaction.atomic():
            scenes.terminal_output(user)
            scenes.recurring_jobs(user)
            night.start_the_week(user)
        wait_for(scenes.journal(user).pk, THREADS)
        wait_for(scenes.revaluation(user).pk, THREADS)
        wait_for(scenes.remittance_advice(user).pk, THREADS)
        user.groups.add(Group.objects.get(name=month_end.SIGNERS))
        call_command("batch_sync", stdout=self.stdout)
        for close in ("close-payables", "close-warehouses"):
            call_command("batch_run", close, "--date", str(timezone.localdate()), "--wait", stdout=StringIO())
        deadline = time.monotonic() + 30
        while not (sign_offs.waiting() and night.is_over()) and time.monotonic() < deadline:
            time.sleep(0.05)
        night.move_into_the_past()
