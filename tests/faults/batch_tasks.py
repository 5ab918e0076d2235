import ctypes
import os
import resource
import signal
import subprocess
import sys
import time
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from django.db import DatabaseError, connection, transaction
from django.dispatch import receiver
from django.utils import timezone

from batchjobs.api import alert_raised, batch_task, raise_event
from batchjobs.kit import db
from staging.imports import originals
from tests.shop.batch_tasks import gate
from tests.shop.models import Mark, Payment

_kept = []
_SLOW_COMMIT = """
CREATE TEMP TABLE slow (n int);
CREATE FUNCTION pg_temp.nap() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(120); RETURN NULL; END';
CREATE CONSTRAINT TRIGGER nap AFTER INSERT ON slow INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION pg_temp.nap();
INSERT INTO slow VALUES (1)
"""


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError


@batch_task
def hang(ctx, how, seconds=120, path=None):
    Mark.objects.create(text=how)
    if path:
        Path(path).touch()
    deadline = time.monotonic() + seconds
    match how:
        case "spin":
            while time.monotonic() < deadline:
                pass
        case "sleep":
            time.sleep(seconds)
        case "sql":
            connection.cursor().execute("SELECT pg_sleep(%s)", [seconds])
        case "stream":
            for _ in connection.connection.cursor().stream("SELECT generate_series(1, 3)"):
                time.sleep(seconds / 3)
        case "gil":
            ctypes.PyDLL(None).sleep(seconds)
        case "program":
            subprocess.run(["sh", "-c", f'echo $$ > "$0.pid"; exec sleep {seconds}', path], check=True)
        case "commit":
            connection.cursor().execute(_SLOW_COMMIT)


@batch_task
def blow_up(ctx, how):
    Mark.objects.create(text=how)
    if how == "exit":
        sys.exit(0)
    if how == "segfault":
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        ctypes.string_at(0)
    if how == "unprintable":
        raise Unprintable
    raise ValueError({"nul": "a\0b", "surrogate": "\ud800", "huge": "x" * 1_000_000}[how])


@batch_task(atomic=False)
def two_checkpoints(ctx, path):
    if not ctx.state:
        with ctx.checkpoint(1):
            gate(ctx, path, "first")
    with ctx.checkpoint(2):
        Mark.objects.create(text="second")


@batch_task(atomic=False)
def loose_gate(ctx, path):
    gate(ctx, path)


@batch_task(atomic=False)
def survive_a_hook(ctx):
    with suppress(ZeroDivisionError), ctx.checkpoint("saved"):
        ctx.count("things")
        ctx.header.add_runtime_task("shop.mark", params={"text": "child"})
        transaction.on_commit(lambda: 1 / 0)
    Mark.objects.create(text=str(ctx.state))


@batch_task
def isolation(ctx):
    Mark.objects.create(text=db.fetch("SHOW transaction_isolation")[0][0])
    time.sleep(0.005)


@batch_task
def eat_memory(ctx, how):
    if how == "fail":
        raise MemoryError
    _kept.append(b"x" * 300 * 2**20)


@receiver(alert_raised)
def hear_alert(alert, **kwargs):
    if path := os.environ.get("ALERT_GATE"):
        if "Slow" in alert.subject:
            Path(f"{path}.in").touch()
            while not Path(path).exists():
                time.sleep(0.01)
        Mark.objects.create(text=alert.subject)


@batch_task(quick=True)
def brief(ctx, text, how="", path="", calls=""):
    """Writes a mark, and outside the database a line to the file `calls`."""
    match how:
        case "nothing":
            return None
        case "fail at once":
            raise ValueError(f"{text} failed")
        case "bad syntax":
            connection.cursor().execute("SELEKT")
        case "bad value, then fail":
            with suppress(DatabaseError):
                connection.cursor().execute("SELECT %s", [object()])
        case "raw, then fail":
            connection.connection.execute("INSERT INTO shop_mark (text) VALUES ('raw')")
    Mark.objects.create(text=text)
    if calls:
        with open(calls, "a") as file:
            file.write(f"{text}\n")
    if "hook" in how:
        transaction.on_commit(lambda: 1 / 0 if how == "bad hook" else Mark.objects.create(text=f"after {text}"))
    match how:
        case "fail" | "hook, then fail" | "raw, then fail" | "bad value, then fail":
            raise ValueError(f"{text} failed")
        case "hide":
            with suppress(DatabaseError):
                connection.cursor().execute("SELECT 1 / 0")
        case "break the commit":
            Payment.objects.create(row_id=0, amount=1)
        case "lock":
            db.lock("brief")
        case "slow":
            time.sleep(0.3)
        case "count":
            ctx.count("things", 2)
        case "spawn":
            ctx.header.add_runtime_task("shop.mark", params={"text": "child"})
        case "gate":
            gate(ctx, path)
        case "die":
            os.kill(os.getpid(), signal.SIGKILL)
    return text


@batch_task
def close_connection(ctx, then_query):
    Mark.objects.create(text="lost")
    connection.close()
    if then_query:
        Mark.objects.count()


@batch_task(atomic=False)
def close_connection_in_a_checkpoint(ctx, then_query):
    with ctx.checkpoint(None):
        close_connection(ctx, then_query)


@batch_task
def go_on(ctx, how):
    """Starts itself again."""
    match how:
        case "event":
            raise_event("again")
        case "enqueue":
            go_on.enqueue({"how": how})
        case "hook":
            transaction.on_commit(lambda: go_on.enqueue({"how": how}), robust=True)
        case "later":
            go_on.enqueue({"how": how}, start=timezone.now() + timedelta(hours=1))
        case "task":
            ctx.header.add_runtime_task(go_on, params={"how": how})


if os.environ.get("DEADLY_FILES"):
    _digest_of = originals.digest_of
    originals.digest_of = lambda path: os._exit(9) if "deadly" in path.name else _digest_of(path)
