"""The audit trail: one table of who did what, with the values of that moment.

It is a table of the app, and is here because every part of the product writes to it.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from django.db import models
from django.db.models import Max, Q
from django.db.models.functions import Now

from batchjobs.kit import scopes
from batchjobs.kit.actors import ID_LENGTH, NAME_LENGTH, Actor
from batchjobs.kit.text import storable

JOB, ROW = "job", "row"
# This action means that a job with no company has worked on the data of some or all companies.
SPANNED = "spanned"
# Actions on jobs are stored under the names of their controls, and shown as these words.
_WORDS = {
    "arrived": "confirmed the arrival of a file",
    "resend": "had a file sent again",
    "run": "requested a run",
    "withhold": "withheld",
    "release": "released",
    "cancel": "canceled",
    "resume": "resumed",
    "abort": "aborted a task",
    "withdraw": "withdrew a request",
    "skip": "skipped a task",
    "dismiss": "dismissed the failure",
    "backfill": "requested a backfill",
    "copy": "copied",
    "approve": "signed off",
    "reject": "refused to sign off",
    "alerts": "changed the alerts",
    "flagged": "set aside",
    "left": "retired",
    SPANNED: "hidden from single companies",
}


class AuditEntry(models.Model):
    """One deed. It has no foreign keys, so that it outlives its user and whatever it is about."""

    at = models.DateTimeField("when", db_default=Now())
    actor = models.CharField("by", max_length=NAME_LENGTH, blank=True, db_default="")
    actor_id = models.CharField("user id", max_length=ID_LENGTH, blank=True, db_default="")
    action = models.CharField(max_length=30)
    # The sort of thing that it was done to, which is a key of `topics`, and that thing's name at the time.
    topic = models.CharField(max_length=20)
    subject = models.TextField(blank=True, db_default="")
    detail = models.TextField(blank=True, db_default="")
    # This maps the name of each changed value to [old, new].
    changes = models.JSONField(null=True)
    # This maps currencies to amounts, as they were just after the deed.
    amounts = models.JSONField(null=True)
    companies = scopes.companies_field()
    # What the engine and programs do in the ordinary course, such as requesting a run, shows in a job's history and is
    # cleaned up with it. All other entries make up the trail, and nothing deletes them.
    is_routine = models.BooleanField(db_default=False)

    job_id = models.BigIntegerField(null=True)
    run_id = models.BigIntegerField(null=True)
    kind = models.CharField(max_length=60, blank=True, db_default="")
    row_id = models.BigIntegerField(null=True)
    import_id = models.BigIntegerField(null=True)
    # The import of the corrected export that made this change to a row.
    export_id = models.BigIntegerField(null=True)

    class Meta:
        verbose_name_plural = "audit entries"
        default_permissions = ()
        indexes = [
            models.Index(fields=["at", "id"], condition=Q(is_routine=False), name="batchjobs_audit_trail"),
            models.Index(fields=["at"], condition=Q(is_routine=True), name="batchjobs_audit_routine"),
            models.Index(fields=["job_id", "id"], condition=Q(topic=JOB), name="batchjobs_audit_of_job"),
            models.Index(fields=["job_id"], condition=Q(action=SPANNED), name="batchjobs_audit_spanned"),
            models.Index(fields=["row_id", "kind"], condition=Q(topic=ROW), name="batchjobs_audit_of_row"),
            models.Index(fields=["topic", "run_id"], condition=~Q(topic__in=[JOB, ROW]), name="batchjobs_audit_other"),
            models.Index(fields=["export_id"], condition=Q(export_id__isnull=False), name="batchjobs_audit_of_export"),
        ]

    def __str__(self) -> str:
        return f"{self.deed} by {self.actor or 'a program'}"

    @property
    def deed(self) -> str:
        return _WORDS.get(self.action, self.action)

    @property
    def listed_changes(self) -> list[tuple[str, str, str]]:
        return [(name, old or "", new or "") for name, (old, new) in sorted((self.changes or {}).items())]


class Topic(NamedTuple):
    label: str
    # Returns the filter for someone who is held to these companies. By default it goes by the entry's own companies.
    rule: Callable[[frozenset[str], Actor], Q] = lambda companies, by: scopes.only_of(companies)


# Each app adds the topics that it writes about.
topics: dict[str, Topic] = {}


def entry(topic: str, action: str, subject: object, *, by: Actor, detail: str = "", **facts: Any) -> AuditEntry:
    """Return an entry that is not saved yet."""
    who = {"actor": by.name, "actor_id": by.user_id}
    return AuditEntry(
        topic=topic, action=action, subject=storable(str(subject)), detail=storable(detail), **who, **facts
    )


def record(topic: str, action: str, subject: object, *, by: Actor, **facts: Any) -> None:
    entry(topic, action, subject, by=by, **facts).save()


def record_all(entries: Iterable[AuditEntry]) -> None:
    AuditEntry.objects.bulk_create(entries, batch_size=2000)


def actions_called(words: str) -> list[str]:
    """Return the actions that pages show as these words."""
    return [words.lower(), *(action for action, shown in _WORDS.items() if words.lower() in shown)]


def newest_id() -> int:
    return int(AuditEntry.objects.aggregate(newest=Max("pk", default=0))["newest"])


def trail() -> "models.QuerySet[AuditEntry]":
    return AuditEntry.objects.filter(is_routine=False)


def _within_companies(companies: frozenset[str], by: Actor) -> Q:
    return Q(*(Q(topic=name) & topic.rule(companies, by) for name, topic in topics.items()), _connector=Q.OR)


scopes.rules[AuditEntry] = _within_companies
