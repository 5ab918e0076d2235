"""Imported once, when the app is ready: its checks, its roles, and the tones of its badges."""

from django.apps import AppConfig, apps
from django.db.models.signals import post_migrate, pre_migrate

from batchjobs import checks  # noqa: F401 (they register themselves)
from batchjobs.alerts import webhooks
from batchjobs.kit import roles
from batchjobs.kit.html import add_tones
from batchjobs.server.migrating import refuse_under_live_servers

OPERATOR = "Batch operator"


def _grants(app: AppConfig) -> roles.Grants:
    if app.label != "batchjobs":
        return {}
    set_up = ["batchjob", "alertrule", "batchgroup", "calendar", "calendarday", "activeperiod"]
    return {
        OPERATOR: [
            *roles.codenames("view add change delete", set_up),
            *roles.codenames("view change delete", ["batchserver"]),
            *roles.codenames("view", ["run", "taskrun", "delivery"]),
            "send_delivery",
            "control_batchjob",
        ],
        roles.AUDITOR: roles.view_all(app),
    }


webhooks.hide_addresses()
roles.offers.append(_grants)
pre_migrate.connect(refuse_under_live_servers, sender=apps.get_app_config("batchjobs"))
pre_migrate.connect(roles.on_migrating)
post_migrate.connect(roles.on_migrated)
add_tones(
    good=["ended", "delivered", "alive"],
    bad=["error", "given_up", "timed_out", "crashed", "missing", "deadline"],
    busy=["executing", ""],
    soon=["waiting", "pending", "ready", "parked", "sign_off"],
    halt=["canceling", "canceled", "aborted", "withhold", "draining", "contended", "late", "long"],
)
