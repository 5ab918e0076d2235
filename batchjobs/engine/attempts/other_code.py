"""During a deploy, a task that this server's code cannot accept is left to a live server with other code.

The task is marked with the code that refused it, so servers with that code pass it by. If the other code refuses it
too, or its servers go, it fails.
"""

from functools import cache
from hashlib import sha256

from django.db.models import Q

from batchjobs.engine import hooks
from batchjobs.engine.claiming.claimer import Claim
from batchjobs.models import BatchServer, TaskRun
from batchjobs.tasks import registry


@cache
def our_code() -> str:
    """Sum up the tasks' parameters, and whatever else extensions have registered."""
    parts = [name for names in hooks.registered_names for name in sorted(names)]
    for name, task in sorted(registry.tasks.items()):
        parameters = [(one.name, one.default is one.empty) for one in task.signature.parameters.values()]
        fields = getattr(task.derived_form or task.form, "base_fields", {})
        parts.append(str((name, parameters, [(key, type(one).__name__, one.required) for key, one in fields.items()])))
    return sha256("\n".join(parts).encode()).hexdigest()[:16]


def leave_to_others(claim: Claim) -> bool:
    """Mark the task as refused by this code and return True, if a server with other code may still accept it."""
    takes_group = Q(groups=None) | Q(groups=claim.group_id)
    others = BatchServer.objects.serving().filter(takes_group, tasks__contains=[claim.name]).exclude(code=our_code())
    unrefused = TaskRun.objects.filter(
        Q(refused_by=None) | Q(refused_by=our_code()), pk=claim.id, attempt=claim.attempt
    )
    return others.exists() and bool(unrefused.update(refused_by=our_code()))
