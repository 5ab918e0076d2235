import asyncio
import logging
import os
import sys
import time
from importlib import import_module
from pathlib import Path

from asgiref.sync import sync_to_async
from django import forms
from django.db import connections

from batchjobs.api import Canceled, batch_task, run_job_now
from tests.shop.models import Account, Mark


@batch_task
def noop(ctx):
    pass


@batch_task
def mark(ctx, text="done", fail=False):
    Mark.objects.create(text=text)
    if fail:
        raise ValueError(f"{text} failed")


@batch_task
def fail_until(ctx, attempt):
    ctx.log(f"attempt {ctx.attempt} with key {ctx.key}")
    Mark.objects.create(text=f"attempt {ctx.attempt}")
    if ctx.attempt < attempt:
        raise ValueError("not yet")


@batch_task
def gate(ctx, path, text="passed", heed_cancel=False):
    """Says that it has started by making PATH.in, and runs until PATH exists."""
    Mark.objects.create(text=text)
    ctx.log("at the gate")
    ctx.progress(0, 2)
    ctx.progress(1, 2)  # too soon after the last to be written at once
    Path(f"{path}.in").touch()
    while not Path(path).exists():
        if heed_cancel and ctx.cancel_requested:
            raise Canceled
        time.sleep(0.005)


@batch_task
def spawn(ctx, children, fail=False):
    """Adds a run-time task for each [task, params]."""
    for number, (task, params) in enumerate(children):
        ctx.header.add_runtime_task(task, params=params, caption=f"child {number}")
    ctx.header.save()
    if fail:
        raise ValueError("the parent failed")


@batch_task(atomic=False)
def steps(ctx, count, fail_at=None):
    for step in range(ctx.state or 0, count):
        with ctx.checkpoint(step + 1):
            Mark.objects.create(text=f"step {step}")
            if step == fail_at and ctx.attempt == 1:
                raise ValueError("stumbled")


class CloseForm(forms.Form):
    account = forms.ModelChoiceField(Account.objects.all())
    day = forms.DateField(required=False)
    limit = forms.DecimalField(initial="9.50")


@batch_task(caption="Close an account", form=CloseForm)
def close(ctx, account, day, limit):
    Mark.objects.create(text=f"{account.name} {day!r} {limit!r} by {ctx.run_by}")


class PathForm(forms.Form):
    path = forms.CharField()


@batch_task(caption="Wait for a file", form=PathForm)
def wait_for_file(ctx, path):
    gate(ctx, path)


@batch_task
def give(ctx, value, file="", fail=False):
    if file:
        ctx.attach(file, f"<b>{value}</b>")
    if fail:
        raise ValueError("it gave nothing")
    return value


@batch_task
def collect(ctx, file=""):
    return give(ctx, ctx.results(), file)


@batch_task
def show_params(ctx):
    Mark.objects.create(text=" ".join(f"{name}={value!r}" for name, value in ctx.run_params.items()))


failing = set()


@batch_task
def dated(ctx, text):
    """Fails if a test has put its text and date into `failing`."""
    if (text, ctx.business_date) in failing:
        raise ValueError(f"{text} is broken")
    Mark.objects.create(text=(done := f"{text} {ctx.business_date.day}"))
    return {"done": done, "inputs": sorted(result["done"] for _, result in ctx.results() if result)}


@batch_task
def chatter(ctx, lines=0):
    print("printed", end="")
    print(" twice\nand more")
    print("to errors", file=sys.stderr)
    logging.getLogger(__name__).info("informed")
    logging.getLogger("library").warning("warned %s", 1)
    logging.getLogger("library").info("a library's detail")
    ctx.log("logged")
    for number in range(lines):
        print(number)


@batch_task
def show_files(ctx):
    return {name: data.decode() for name, data in ctx.files()}


@batch_task
def call_later(ctx, job):
    ctx.header.add_job(job)


@batch_task
async def gather_marks(ctx, fail=False):
    await asyncio.gather(*(Mark.objects.acreate(text=f"{text} {ctx.business_date.day}") for text in "ab"))
    ctx.log(f"{ctx.results()} {ctx.run_params} {ctx.cancel_requested} {ctx.run_by}")
    ctx.attach("made.txt", "x"), ctx.count("marks", 2)
    ctx.header.add_runtime_task(noop)
    if fail:
        raise ValueError("too late")
    return await Mark.objects.acount()


@batch_task(atomic=False)
async def async_steps(ctx):
    if not ctx.state:
        with ctx.checkpoint(1):
            await Mark.objects.acreate(text="first")
    async with ctx.checkpoint(2):
        await Mark.objects.acreate(text=f"second of attempt {ctx.attempt}")
        if ctx.attempt == 1:
            raise ValueError("stumbled")


@batch_task
def own_loop(ctx):
    async def work():
        try:
            await Mark.objects.acreate(text=f"after {await Mark.objects.acount()}")
        finally:
            await sync_to_async(connections.close_all)()

    asyncio.run(work())


@batch_task
def request_run(ctx, name):
    run_job_now(name)


if os.environ.get("WITH_DEMO_MONTH_END"):
    import_module("batchproject.demo.month_end")
