"""Alerting subscribers to new errors and held lanes. A burst of errors makes one alert."""

from collections import defaultdict
from datetime import timedelta

from django.db import transaction
from django.db.models import Max, Min, Q
from django.db.models.functions import Now
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from batchjobs.extension import raise_alert
from batchjobs.kit import db, scopes
from batchjobs.kit.actors import Actor
from batchjobs.kit.text import first_of, number
from staging.conf import setting
from staging.errors import causes, errorlog
from staging.kinds import RegisteredKind, kinds
from staging.models import ErrorNotice, Subscription
from staging.posting.lanes import lanes_of

ALERT_KIND = "rows"
# A burst ends when no row has failed for ALERT_QUIET_SECONDS. A burst that never ends is reported this often.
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
    if not (notices := list(pending)):
        return
    ErrorNotice.objects.filter(pk__in=[notice.pk for notice in notices]).delete()
    by_companies: dict[scopes.Companies, list[Subscription]] = defaultdict(list)
    for subscription in Subscription.objects.filter(kind=kind.name).select_related("user"):
        by_companies[Actor.of(subscription.user).companies if kind.scope_field else None].append(subscription)
    # The subscribers who see all companies go first, because only the first alert becomes a webhook.
    for companies, subscriptions in sorted(by_companies.items(), key=lambda group: group[0] is not None):
        _tell(kind, notices, subscriptions, companies)


def _tell(
    kind: RegisteredKind, notices: list[ErrorNotice], subscriptions: list[Subscription], companies: scopes.Companies
) -> None:
    """Raise one alert for subscribers who may all see the same companies.

    Subscribers who are limited to some companies hear only of those companies' rows, and nothing of lanes.
    """
    entries = scopes.within_reach(errorlog.open_entries(kind), Actor.program(companies=companies))
    if companies is None:
        count = sum(notice.rows for notice in notices)
    else:
        burst_began = min(notice.at for notice in notices)
        count = entries.filter(at__gte=burst_began).values("row_id").distinct().count()
        if not count:
            return
    lines = [
        ngettext("{cause} ({count} row)", "{cause} ({count} rows)", rows).format(cause=cause, count=number(rows))
        for cause, rows in causes.commonest(entries, 5)
    ]
    words = ngettext("{kind}: {count} new error", "{kind}: {count} new errors", count)
    subject = words.format(kind=kind.label, count=number(count))
    may_be_held = kind.code.errors_hold_lane and companies is None
    if held := [lane.key for lane in (lanes_of(kind) if may_be_held else ()) if lane.is_held]:
        words = ngettext("{count} lane held up", "{count} lanes held up", len(held))
        subject += f", {words.format(count=number(len(held)))}"
        lines.append(_("Held up: {lanes}").format(lanes=first_of(held, 20)))
    raise_alert(
        subscriptions,
        f"rows {kind} {notices[-1].pk}",
        subject=subject,
        message="\n".join(lines),
        kind=ALERT_KIND,
        page="staging_errorentry_causes",
        companies=sorted(companies or [scopes.UNKNOWN]) if kind.scope_field else [],
    )
