from batchjobs.api import batch_task
from staging.api import RowError, batch_each, import_file
from tests.companies.models import Contract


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
