from datetime import timedelta

from django import forms

from batchjobs.api import Canceled, Condition, TaskContext, batch_task
from books.models import Note


class NoteForm(forms.Form):
    text = forms.CharField()
    day = forms.DateField(required=False)


@batch_task(name="books.note", caption="Write a note", form=NoteForm, retries=1, timeout=timedelta(minutes=5))
def write_note(ctx: TaskContext, text, day):
    ctx.log(f"{ctx.key} of job {ctx.job_id}, run {ctx.run_id}, for {ctx.scheduled_for} by {ctx.run_by}")
    ctx.count("notes")
    return Note.objects.create(text=f"{text} {day or ''}".strip())  # not JSON, and ignored


@batch_task(atomic=False, listed=False)
def pages(ctx, count, fail_at=None):
    for page in range(ctx.state or 0, count):
        if ctx.cancel_requested:
            raise Canceled
        with ctx.checkpoint(page + 1):
            Note.objects.create(text=f"page {page}")
            ctx.count("pages", 1)
            if page == fail_at and ctx.attempt == 1:
                raise ValueError("The page is torn")
        ctx.progress(page + 1, count)


@batch_task
def fan_out(ctx):
    first = ctx.header.add_runtime_task(write_note, params={"text": "first"}, caption="First", retries=0, timeout=60)
    ctx.header.add_runtime_task("books.note", params={"text": "member"}, inherit_from=first, ignore_failure=True)
    last = ctx.header.add_runtime_task(write_note, params={"text": "last"}, constraint="any")
    ctx.header.add_dependency(last, first, Condition.FINISHED_OR_ERROR)
    ctx.header.save()
