"""During a deploy, a task that this server's code cannot accept is left to a live server with other code.

The task is marked with the code that refused it, so servers with that code pass it by. If the other code refuses it
too, or its servers go, it fails.
"""

import inspect
import sys
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import Q

from batchjobs.engine import hooks
from batchjobs.engine.claiming.claimer import Claim
from batchjobs.models import BatchServer, TaskRun
from batchjobs.tasks import registry
from batchjobs.tasks.named import named_jobs


class Unaccepted(ValidationError):
    """This server's code does not accept the stored parameters of a task or of its run."""


@cache
def our_code() -> str:
    """Sum up the files that define tasks, jobs and their forms, and the names that extensions have registered."""
    defined: list[Any] = [*registry.tasks.values(), *named_jobs.values()]
    modules = {part.__module__ for one in defined for part in (one.function, one.form) if part}
    names = [name for names in (registry.tasks, *hooks.registered_names) for name in sorted(names)]
    digest = sha256("\n".join(names).encode())
    for module in sorted(modules):
        # Code that has no file of its own counts by its names alone.
        with suppress(KeyError, TypeError, OSError):
            digest.update(Path(inspect.getfile(sys.modules[module])).read_bytes())
    return digest.hexdigest()[:16]


def leave_to_others(claim: Claim) -> bool:
    """Mark the task as refused by this code and return True, if a server with other code may still accept it."""
    takes_group = Q(groups=None) | Q(groups=claim.group_id)
    others = BatchServer.objects.serving().filter(takes_group, tasks__contains=[claim.name]).exclude(code=our_code())
    unrefused = TaskRun.objects.filter(
        Q(refused_by=None) | Q(refused_by=our_code()), pk=claim.id, attempt=claim.attempt
    )
    return others.exists() and bool(unrefused.update(refused_by=our_code()))
