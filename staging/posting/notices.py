"""Telling subscribers of new errors and held lanes: one alert for a burst."""

from datetime import timedelta

from django.db import transaction
from django.db.models import Count, Max, Min, Q
from django.db.models.functions import Now

from batchjobs.extension import raise_alert
from batchjobs.kit import db
from batchjobs.kit.text import counted, first_of
from staging.conf import setting
from staging.errors import errorlog
from staging.kinds import RegisteredKind, kinds
from staging.models import ErrorNotice, Subscription
from staging.posting.lanes import lanes_of

ALERT_KIND = "rows"
# A burst ends with a quiet spell. One that never ends is reported this often.
LONGEST_BURST = timedelta(minutes=5)


def alert_subscribers(last_pass: bool = False) -> None:
    if not db.any_row(ErrorNotice):
        return
    quiet = timedelta(seconds=0 if last_pass else setting("ALERT_QUIET_SECONDS"))
    bursts = ErrorNotice.objects.filter(kind__in=kinds).values("kind").annotate(first=Min("at"), last=Max("at"))
    for burst in bursts.filter(Q(last__lte=Now() - quiet) | Q(first__lte=Now() - LONGEST_BURST)):
        _alert(kinds[burst["kind"]])


@transaction.atomic
def _alert(kind: RegisteredKind) -> None:
    pending = ErrorNotice.objects.filter(kind=kind.name).order_by("pk").select_for_update()
    if not (notices := dict(pending.values_list("pk", "rows"))):
        return
    ErrorNotice.objects.filter(pk__in=notices).delete()
    causes = errorlog.open_entries(kind).values_list("cause").annotate(rows=Count("*")).order_by("-rows")[:5]
    lines = [f"{cause} ({counted(rows, 'row')})" for cause, rows in causes]
    held = [lane.key for lane in lanes_of(kind) if lane.is_held] if kind.code.errors_hold_lane else []
    subject = f"{kind.label}: {counted(sum(notices.values()), 'new error')}"
    if held:
        subject += f", {counted(len(held), 'lane')} held up"
        lines.append(f"Held up: {first_of(held, 20)}")
    raise_alert(
        Subscription.objects.filter(kind=kind.name),
        f"rows {kind} {max(notices)}",
        subject=subject,
        message="\n".join(lines),
        kind=ALERT_KIND,
        page="staging_errorentry_causes",
    )
