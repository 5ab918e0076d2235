"""Connects staging to the batch engine's hooks. It is imported once, after all kinds have been registered."""

from django.apps import AppConfig
from django.utils.translation import gettext_lazy as _
from django.utils.translation import pgettext_lazy

from batchjobs.extension import Grant, grants, hooks, runs_deleting, webhooks
from batchjobs.kit import audit, roles
from batchjobs.kit.html import add_tones
from batchjobs.models import ALERT_LABELS
from staging import approvals, checks, reach  # noqa: F401 (the last two register themselves)
from staging.each import tasks as each
from staging.inboxes import records as inbox_records
from staging.kinds import kind_named, kinds
from staging.posting import arrivals, backlog, counts, notices, senders, suspects
from staging.posting.arrivals import Arrivals
from staging.reports import metrics, space, verify

FINANCE, MANAGER = "Finance", "Finance manager"


def _grants(app: AppConfig) -> roles.Grants:
    """Return the permissions that each role gets in this app.

    A manager may do all that Finance may, and an auditor may view all that either of them can.
    """
    if app.label == "batchjobs":
        jobs = roles.codenames("view", ["batchjob", "run", "taskrun"])
        return {FINANCE: jobs, MANAGER: [*jobs, "schedule_batchjob", *roles.codenames("view add change", ["client"])]}
    if stated := getattr(app, "finance_roles", None):
        return {
            FINANCE: stated[FINANCE],
            MANAGER: stated[FINANCE] + stated[MANAGER],
            roles.AUDITOR: [*roles.view_all(app), "view_audittrail"],
        }
    if names := [kind.model._meta.model_name for kind in kinds.values() if kind.model._meta.app_label == app.label]:
        work = roles.codenames("view add change", names)
        return {FINANCE: work, MANAGER: work, roles.AUDITOR: roles.codenames("view", names)}
    return {}


roles.offers.append(_grants)
hooks.run_finishing.connect(backlog.on_run_finishing)
hooks.worker_lost.connect(suspects.on_worker_lost)
hooks.sources.extend(Arrivals(kind) for kind in kinds.values() if kind.posts_on_arrival)
hooks.watchdogs.append(arrivals.stop_overdue)
hooks.duties.extend([notices.alert_subscribers, lambda last_pass: suspects.forget_old()])
hooks.verifiers.append(verify.checks)
hooks.stores.append(space.stores)
hooks.measures.append(metrics.measures)
hooks.tallies.extend([counts.TALLY, each.TALLY])
runs_deleting.connect(each.forget_keys)
hooks.app_labels.extend(["staging", "staging_ledger"])
hooks.modules.append("staging_kinds")
hooks.routes.append("staging.http.api")
grants["kinds"] = Grant(
    _("It may send rows of these, and ask about its own."),
    lambda by: kinds,
    lambda name: kind_named(name).name,
    # Rows that come over HTTP are not approved by anyone, so a token would be a way around a kind's approval.
    may_give=lambda by, name: not (name in kinds and kinds[name].needs_approval),
    label=_("Kinds"),
)
webhooks.EVENTS.extend(senders.EVENTS.values())
ALERT_LABELS[inbox_records.ALERT_KIND] = _("File needs attention")
ALERT_LABELS[notices.ALERT_KIND] = _("Rows need attention")
ALERT_LABELS[approvals.ALERT_KIND] = _("Approval")
audit.deeds.update(
    {
        "uploaded": pgettext_lazy("deed", "uploaded"),
        # Translators: A file's rows were stored, ready for posting.
        "staged": pgettext_lazy("deed", "staged"),
        # Translators: A file or a proposal was taken back.
        "withdrawn": pgettext_lazy("deed", "withdrawn"),
        # Translators: The stored copy of an uploaded file was deleted.
        "dropped the original": pgettext_lazy("deed", "dropped the original"),
        "corrected": pgettext_lazy("deed", "corrected"),
        # Translators: Failed rows were sent to be posted again.
        "re-posted": pgettext_lazy("deed", "re-posted"),
        "discarded": pgettext_lazy("deed", "discarded"),
        # Translators: Discarded rows were brought back.
        "restored": pgettext_lazy("deed", "restored"),
        # Translators: A posting was undone by an opposite one.
        "reversed": pgettext_lazy("deed", "reversed"),
        # Translators: A row's personal data was removed.
        "erased": pgettext_lazy("deed", "erased"),
        "erased personal data": pgettext_lazy("deed", "erased personal data"),
        "began posting": pgettext_lazy("deed", "began posting"),
        "proposed": pgettext_lazy("deed", "proposed"),
        # Translators: Some rows were taken out of a proposal.
        "narrowed": pgettext_lazy("deed", "narrowed"),
        "approved": pgettext_lazy("deed", "approved"),
        "rejected": pgettext_lazy("deed", "rejected"),
        # Translators: A proposal can no longer be carried out.
        "lapsed": pgettext_lazy("deed", "lapsed"),
    }
)
add_tones(
    good=["processed", "staged", "approved"],
    bad=[inbox_records.ALERT_KIND, "rejected"],
    busy=["in_processing", "staging", "reading"],
    soon=["to_be_processed", "uploaded", approvals.ALERT_KIND],
    halt=[notices.ALERT_KIND],
)
