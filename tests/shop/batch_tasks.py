import os
import time
from importlib import import_module
from pathlib import Path

from django import forms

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
def request_run(ctx, name):
    run_job_now(name)


if os.environ.get("WITH_DEMO_MONTH_END"):
    import_module("batchproject.demo.month_end")
