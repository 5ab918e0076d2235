from datetime import timedelta

from django.utils import timezone

from batchjobs.api import batch_task, raise_event
from staging.api import RowError, batch_each, import_file
from tests.builders import job_of
from tests.companies.models import Contract
from tests.shop.models import Mark


@batch_task(listed=False)
def tell(ctx, text, fail=False):
    ctx.log(text)
    if fail:
        raise ValueError(text)
    ctx.attach(f"{text}.txt", text)
    ctx.count(text)
    return {"text": text, "scope": ctx.scope}


@batch_task(listed=False)
def fetch(ctx, kind, path):
    return import_file(kind, path)


@batch_task(listed=False)
def post_later(ctx):
    ctx.header.add_runtime_task("staging.post", params={"kind": "bills"})


@batch_each(scope_field="company", threads=1)
class Renew:
    def select(self):
        return Contract.objects.all()

    def process(self, ctx, contract):
        raise RowError("EXPIRED", f"{contract.code} has expired")


@batch_task(listed=False)
def pass_on(ctx, text, how):
    if how == "enqueue":
        tell.enqueue({"text": text}, unique_key="once")
    elif how == "header":
        job_of(tell, {"text": text})
    elif how == "shared":
        tell.enqueue({"text": text}, scope="")
    else:
        raise_event("ready", {"text": text})


@batch_task(listed=False)
def fetch_later(ctx, kind, path):
    fetch.enqueue({"kind": kind, "path": path}, start=timezone.now() + timedelta(hours=1))


@batch_each(scope_field="company", threads=1)
class NoteScope:
    def select(self):
        return Contract.objects.all()

    def process(self, ctx, contract):
        Mark.objects.create(text=f"{contract.code} in {ctx.scope}")
