import os
import time
from pathlib import Path

import psycopg
from django.db import DatabaseError

from batchjobs.kit import db
from staging.api import Kind, RowError, register
from tests.faults.models import StagedScript, StagedSignal
from tests.shop.models import Mark


@register
class Scripts(Kind):
    name = "scripts"
    model = StagedScript

    def post(self, row):
        Mark.objects.create(text=str(row.pk))
        for step in row.steps.splitlines():
            match step.split(" ", 1):
                case ["touch", path]:
                    Path(path).touch()
                case ["await", path]:
                    while not Path(path).exists():
                        time.sleep(0.005)
                case ["lock", key]:
                    db.execute("SELECT pg_advisory_xact_lock(:key)", key=int(key))
                case ["impatient"]:
                    db.execute("SET LOCAL lock_timeout = '20ms'")
                case ["overrun"]:
                    db.execute("SET LOCAL statement_timeout = '20ms'")
                    db.execute("SELECT pg_sleep(5)")
                case ["raise", state]:
                    db.execute(f"DO $$ BEGIN RAISE SQLSTATE '{state}'; END $$")
                case ["reject", state]:
                    try:
                        db.execute(f"DO $$ BEGIN RAISE SQLSTATE '{state}'; END $$")
                    except DatabaseError as error:
                        raise RowError("REJECTED", "It could not be written") from error
                case ["elsewhere"]:
                    raise psycopg.OperationalError("Another database is down")
                case ["starve"]:
                    raise MemoryError
                case ["die"]:
                    os._exit(1)


@register
class Signals(Scripts):
    name = "signals"
    model = StagedSignal
    post_on_arrival = True
