"""What a client's token may be for, and who may give it that."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from batchjobs.jobs import names
from batchjobs.jobs.access.rights import CONTROL, Rights
from batchjobs.kit import scopes
from batchjobs.kit.actors import Actor
from batchjobs.kit.language import Words
from batchjobs.models import BatchJob, Client, Trigger, validate_name
from batchjobs.tasks.named import named_jobs

# Under this key, a client's grants list the companies that the client is limited to, if there are any.
COMPANIES = "companies"


class Grant(NamedTuple):
    """One sort of thing that a token may be used for, such as jobs or events. The token lists each by name."""

    help: Words
    # Returns the names that the given user can choose from.
    offered: Callable[[Actor], Iterable[str]]
    # Returns a name as it is stored, or raises ValidationError if the name is wrong.
    checked: Callable[[str], str]
    # Says whether the given user may put the given name on a token.
    may_give: Callable[[Actor, str], bool] = lambda by, name: True
    # The heading on a client's page. If it is empty, the sort's key is shown.
    label: Words = ""


@transaction.atomic
def issue_token(name: str, wanted: Mapping[str, list[str]], *, companies: list[str], renew: bool, revoke: bool) -> str:
    """Create a client, or renew or revoke its token, and return the text that the command prints.

    `wanted` lists names for each sort of grant. Where a list is empty, the client keeps the names that it has.
    """
    client = Client.objects.select_for_update(no_key=True).filter(name=name).first()
    if client and not (renew or revoke):
        raise ValidationError(f"A client named “{name}” exists. Use --renew for a new token.")
    if not client and (renew or revoke):
        raise ValidationError(f"There is no client “{name}”.")
    client = client or Client(name=name)
    client.grants |= {sort: [grants[sort].checked(one) for one in listed] for sort, listed in wanted.items() if listed}
    client.grants |= {COMPANIES: list(map(scopes.checked_name, companies))} if companies else {}
    if not any(map(client.granted, grants)):
        raise ValidationError(f"Say what the token is for, with {' or '.join(f'--{sort}' for sort in wanted)}.")
    client.revoked = revoke
    token = "" if revoke else client.new_token()
    client.full_clean()
    client.save()
    return token or f"The token of “{name}” is revoked."


def beyond_rights(by: Actor, listed: Mapping[str, Iterable[str]]) -> list[str]:
    """Return the listed names that the user may not put on a token.

    Whoever sees a token can use it, so it must allow nothing that they may not do themselves.
    """
    return [
        name for sort, each in listed.items() if sort in grants for name in each if not grants[sort].may_give(by, name)
    ]


def _job_name(job: str) -> str:
    if job not in named_jobs and not (job := names.find(job).name):
        raise ValidationError(gettext("A token is for named jobs. Give the job a name first."))
    return job


def _event_name(event: str) -> str:
    validate_name(event)
    return event


def _may_run(by: Actor, jobs: Iterable[BatchJob]) -> bool:
    rights = [Rights.on(job, by) for job in jobs]
    return all(one.has(CONTROL) and one.may_run for one in rights) if rights else by.may(CONTROL)


# Other apps add their own sorts of grant.
grants = {
    "jobs": Grant(
        # Translators: "It" is a client of the HTTP API, and "these" are jobs.
        _("It may request runs of these, and follow or cancel its own."),
        lambda by: scopes.within_reach(BatchJob.named(), by).values_list("name", flat=True),
        _job_name,
        lambda by, name: _may_run(by, BatchJob.named().filter(name=name)),
        label=_("Jobs"),
    ),
    "events": Grant(
        # Translators: "It" is a client of the HTTP API, and "these" are events.
        _("It may raise these."),
        lambda by: scopes.within_reach(Trigger.objects.exclude(event=""), by).values_list("event", flat=True),
        _event_name,
        lambda by, name: _may_run(by, scopes.within_reach(BatchJob.set_up().filter(triggers__event=name), by)),
        label=_("Events"),
    ),
}
