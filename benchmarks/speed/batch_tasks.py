import time
from pathlib import Path

from batchjobs.api import TaskContext, batch_task
from staging.ledger.models import Location


def stamp(path: str) -> None:
    with open(path, "a") as file:
        file.write(f"{time.time()}\n")


@batch_task
def empty(ctx: TaskContext) -> None:
    pass


@batch_task
def stamped(ctx: TaskContext, path: str) -> None:
    stamp(path)


@batch_task
def fan_out(ctx: TaskContext, tasks: int) -> None:
    for _ in range(tasks):
        ctx.header.add_runtime_task(empty)
    ctx.header.save()


@batch_task
def long_transaction(ctx: TaskContext, path: str) -> None:
    Location.objects.create(code="held open")
    stamp(path)
    while Path(path).exists():
        time.sleep(0.2)
