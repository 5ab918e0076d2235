import time

from batchjobs.api import TaskContext, batch_task
from benchmarks.faults.models import Effect

# In the order that the graph makes them commit.
STEPS = ["open", "part 0", "part 1", "part 2", "child", "close"]


@batch_task
def step(ctx: TaskContext, name: str) -> None:
    Effect.objects.create(job=ctx.job_id, run=ctx.run_id, occurrence=ctx.scheduled_for, step=name)
    time.sleep(0.04)


@batch_task(atomic=False)
def parts(ctx: TaskContext) -> None:
    for number in range(ctx.state or 0, 3):
        with ctx.checkpoint(number + 1):
            step(ctx, f"part {number}")
            if number == 2:
                ctx.header.add_runtime_task(step, params={"name": "child"})
