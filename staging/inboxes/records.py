"""What is recorded about an inbox's files, under whose name, and who is told."""

import os

from django.db.models import Q, QuerySet
from django.utils.translation import gettext as _

from batchjobs.api import TaskContext
from batchjobs.extension import (
    raise_alert,
)
from batchjobs.kit import scopes
from batchjobs.kit.actors import Actor
from batchjobs.models import AlertRule
from staging.inboxes.folders import Inbox, Seen
from staging.models import InboxFile, Subscription

ALERT_KIND = "file"


def unfinished(inbox: Inbox) -> QuerySet[InboxFile]:
    return InboxFile.objects.filter(inbox=inbox.name, finished_at=None)


def still_in(inbox: Inbox) -> QuerySet[InboxFile]:
    """Return the records of the files that have been taken in, and should still be in the inbox's folder."""
    return InboxFile.objects.filter(Q(finished_at=None) | Q(is_left_behind=True), inbox=inbox.name)


def as_seen(record: InboxFile) -> Seen:
    return Seen(os.fsdecode(bytes(record.raw_name)), record.size, record.modified_at, record.digest)


def actor_of(inbox: Inbox) -> Actor:
    """Nobody knows who put a file in an inbox, so no user has had a hand in it."""
    # Translators: This stands where a user's name would, as in "Uploaded by the inbox invoices".
    name = _("the inbox {inbox}").format(inbox=inbox.name)
    return Actor.program(name, companies=scopes.limit_of(inbox.companies))


def alert(ctx: TaskContext, inbox: Inbox, about: str, subject: str, why: str) -> None:
    raise_alert(
        [*Subscription.objects.filter(kind=inbox.kind)] or [AlertRule(popup=True)],
        f"inbox {inbox.name} {about}",
        subject=subject,
        message=why,
        kind=ALERT_KIND,
        run_id=ctx.run_id,
        companies=inbox.companies,
        page="staging_inboxfile_changelist",
    )
