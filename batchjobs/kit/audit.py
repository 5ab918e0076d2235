"""The audit trail: one table of who did what, with the values of that moment.

It is a table of the app, and is here because every part of the product writes to it.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from django.db import models
from django.db.models import Max, Q
from django.db.models.functions import Now
from django.utils.translation import gettext, pgettext_lazy
from django.utils.translation import gettext_lazy as _

from batchjobs.kit import scopes
from batchjobs.kit.actors import ID_LENGTH, NAME_LENGTH, Actor
from batchjobs.kit.language import Words, project_language
from batchjobs.kit.text import storable

JOB, ROW = "job", "row"
# This action means that a job with no company has worked on the data of some or all companies.
SPANNED = "spanned"
# An action is stored as a code, and shown as these words. Each app adds the actions that it writes.
deeds: dict[str, Words] = {
    # Translators: A text with the context “deed” says, in the audit trail, what someone or the system did.
    "arrived": pgettext_lazy("deed", "confirmed the arrival of a file"),
    "resend": pgettext_lazy("deed", "had a file sent again"),
    "run": pgettext_lazy("deed", "requested a run"),
    # Translators: Someone put a job on hold.
    "withhold": pgettext_lazy("deed", "withheld"),
    # Translators: Someone let a withheld job run again.
    "release": pgettext_lazy("deed", "released"),
    "cancel": pgettext_lazy("deed", "canceled"),
    "resume": pgettext_lazy("deed", "resumed"),
    "abort": pgettext_lazy("deed", "aborted a task"),
    "withdraw": pgettext_lazy("deed", "withdrew a request"),
    "skip": pgettext_lazy("deed", "skipped a task"),
    "dismiss": pgettext_lazy("deed", "dismissed the failure"),
    "backfill": pgettext_lazy("deed", "requested a backfill"),
    "copy": pgettext_lazy("deed", "copied"),
    "approve": pgettext_lazy("deed", "signed off"),
    "reject": pgettext_lazy("deed", "refused to sign off"),
    "alerts": pgettext_lazy("deed", "changed the alerts"),
    # Translators: The system stopped a job that it cannot start.
    "flagged": pgettext_lazy("deed", "set aside"),
    # Translators: A job was taken out of service, because it has left the code.
    "left": pgettext_lazy("deed", "retired"),
    # Translators: A job is no longer shown to users who see only some companies.
    SPANNED: pgettext_lazy("deed", "hidden from single companies"),
    "created": pgettext_lazy("deed", "created"),
    "changed": pgettext_lazy("deed", "changed"),
    "deleted": pgettext_lazy("deed", "deleted"),
    "retired": pgettext_lazy("deed", "retired"),
    # Translators: A retired job is back in the code.
    "returned": pgettext_lazy("deed", "returned"),
    # Translators: A scheduled run was not made, because its date had been done.
    "left out": pgettext_lazy("deed", "left out"),
    # Translators: A waiting job got an earlier start or a higher priority.
    "brought forward": pgettext_lazy("deed", "brought forward"),
    # Translators: Scheduled runs did not start at their time.
    "missed": pgettext_lazy("deed", "missed"),
}


class AuditEntry(models.Model):
    """One deed. It has no foreign keys, so that it outlives its user and whatever it is about."""

    at = models.DateTimeField(pgettext_lazy("column", "when"), db_default=Now())
    actor = models.CharField(pgettext_lazy("column", "by"), max_length=NAME_LENGTH, blank=True, db_default="")
    actor_id = models.CharField(_("user id"), max_length=ID_LENGTH, blank=True, db_default="")
    action = models.CharField(_("action"), max_length=30)
    # The sort of thing that it was done to, which is a key of `topics`, and that thing's name at the time.
    topic = models.CharField(max_length=20)
    subject = models.TextField(pgettext_lazy("what a deed was done to", "subject"), blank=True, db_default="")
    detail = models.TextField(_("detail"), blank=True, db_default="")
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
        verbose_name = _("audit entry")
        verbose_name_plural = _("audit entries")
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
        if not self.actor:
            # Translators: The deed is what was done, such as “released”.
            return gettext("{deed} by a program").format(deed=self.deed)
        # Translators: The deed is what was done, such as “released”.
        return gettext("{deed} by {name}").format(deed=self.deed, name=self.actor)

    @property
    def deed(self) -> str:
        return str(deeds.get(self.action, self.action))

    @property
    def listed_changes(self) -> list[tuple[str, str, str]]:
        return [(name, old or "", new or "") for name, (old, new) in sorted((self.changes or {}).items())]


class Topic(NamedTuple):
    label: Words
    # Returns the filter for someone who is held to these companies. By default it goes by the entry's own companies.
    rule: Callable[[frozenset[str], Actor], Q] = lambda companies, by: scopes.only_of(companies)


# Each app adds the topics that it writes about.
topics: dict[str, Topic] = {}


def entry(topic: str, action: str, subject: object, *, by: Actor, detail: Words = "", **facts: Any) -> AuditEntry:
    """Return an entry that is not saved yet. Its subject, and a detail that is lazy, are in the project's language."""
    with project_language():
        texts = {"subject": storable(str(subject)), "detail": storable(str(detail))}
    who = {"actor": by.name, "actor_id": by.user_id}
    return AuditEntry(topic=topic, action=action, **texts, **who, **facts)


def record(topic: str, action: str, subject: object, *, by: Actor, **facts: Any) -> None:
    entry(topic, action, subject, by=by, **facts).save()


def record_all(entries: Iterable[AuditEntry]) -> None:
    AuditEntry.objects.bulk_create(entries, batch_size=2000)


def actions_called(words: str) -> list[str]:
    """Return the actions that pages show this reader as these words."""
    return [words.lower(), *(action for action, shown in deeds.items() if words.casefold() in shown.casefold())]


def newest_id() -> int:
    return int(AuditEntry.objects.aggregate(newest=Max("pk", default=0))["newest"])


def trail() -> "models.QuerySet[AuditEntry]":
    return AuditEntry.objects.filter(is_routine=False)


def _within_companies(companies: frozenset[str], by: Actor) -> Q:
    return Q(*(Q(topic=name) & topic.rule(companies, by) for name, topic in topics.items()), _connector=Q.OR)


scopes.rules[AuditEntry] = _within_companies
