"""The tasks that come with the framework."""

from datetime import timedelta
from importlib import import_module
from typing import Any

from django import forms
from django.utils import timezone

from batchjobs.api import TaskContext, batch_task
from batchjobs.engine import prune


class CleanUpForm(forms.Form):
    days = forms.IntegerField(min_value=0, max_value=36_500, initial=90, label="Days of history to keep")


@batch_task(caption="Clean up batch history", form=CleanUpForm, atomic=False)
def clean_up(ctx: TaskContext, days: int) -> None:
    """Deletes old runs and alerts. Staged rows and postings are never touched."""
    before = timezone.now() - timedelta(days=days)
    for doomed in (prune.unwanted_runs(), prune.old_runs(before)):
        while not ctx.cancel_requested and (deleted := prune.prune_runs(doomed, limit=100)):
            with ctx.checkpoint(None):
                ctx.count("runs deleted", deleted)
    while not ctx.cancel_requested and (deleted := prune.prune_leftovers(before)):
        with ctx.checkpoint(None):
            ctx.count("alerts, events and spent jobs deleted", deleted)


@batch_task(caption="Django task", atomic=False, listed=False)
def django_task(ctx: TaskContext, **params: Any) -> None:
    import_module("batchjobs.tasks_backend").run(ctx, params)  # it needs Django 6
