"""Who is acting when code calls the API, and on which companies a task works."""

from dataclasses import replace

from django.contrib.auth.base_user import AbstractBaseUser
from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from batchjobs.engine.attempts.running import RunningTask
from batchjobs.jobs.causes import causing_run
from batchjobs.kit import scopes
from batchjobs.kit.actors import PROGRAM, Actor
from batchjobs.kit.language import project_language
from batchjobs.models import BatchJob, People, Run

# What the documented calls take as `by`: a user, a name for the history, or nothing.
By = Actor | AbstractBaseUser | str | None


def actor_for(by: By = None) -> Actor:
    """Turn the `by` of a documented call into an Actor. Inside a task, code acts for the task's run."""
    if isinstance(by, Actor):
        return by
    if hasattr(by, "has_perm"):
        return Actor.of(by)
    actor = cause.actor if (cause := causing_run()) else PROGRAM
    return replace(actor, name=Actor.program(str(by)).name) if by else actor


def within_reach(objects: scopes.Objects, user: By) -> scopes.Objects:
    """Those of the objects that the user's companies let them see."""
    return scopes.within_reach(objects, actor_for(user))


def companies_to_work_on(ctx: RunningTask) -> scopes.Companies:
    """Return the companies whose data the task may work on.

    A job with no company works on the data of every company. That is recorded, and from then on the job is hidden from
    users who are limited to some companies.
    """
    if not ctx.job.companies:
        requester = People(Run.objects.get(pk=ctx.run_id)).direct_requester
        if requester and not requester.sees_all:
            raise ValidationError(
                _("This job works on every company, so only someone who sees them all may request it.")
            )
        # The second connection's write survives a rollback, because a failed task's reason may quote that data too.
        ctx.job.hide_from_single_companies(_("It has worked on the data of every company."), ctx.side.execute)
    return scopes.limit_of(ctx.job.companies)


def hide_if_open_to_all(job: BatchJob, by: Actor) -> None:
    """Call this when a job is given parameters. Those from a company's task must not show on a page open to all."""
    if by.is_system and not by.sees_all and not job.companies:
        with project_language():
            job.hide_from_single_companies(_("A company's task gave it parameters."))
