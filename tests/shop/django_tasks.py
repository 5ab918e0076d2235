from django.tasks import task


@task
async def add(a, b):
    return a + b


@task
def divide(a, b):
    return a / b


@task(takes_context=True)
def attempt_number(context):
    return context.attempt


@task
def by_number(names):
    return {7: "ok"}
