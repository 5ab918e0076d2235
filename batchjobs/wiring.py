"""Imported once, when the app is ready: its checks, its roles, and the tones of its badges."""

from django.apps import AppConfig, apps
from django.contrib.auth import get_user_model
from django.db.backends.signals import connection_created
from django.db.models.signals import post_migrate, pre_migrate
from django.utils.translation import gettext_lazy as _

from batchjobs import checks  # noqa: F401 (they register themselves)
from batchjobs.alerts import raising, webhooks
from batchjobs.engine.attempts import coroutines
from batchjobs.jobs import sign_offs
from batchjobs.jobs.access.acting import actor_for
from batchjobs.kit import audit, roles, watched
from batchjobs.kit.actors import UNKNOWN
from batchjobs.kit.html import add_tones
from batchjobs.kit.watched import Watch
from batchjobs.models import Client, companyless_tasks
from batchjobs.scheduling import occurrences
from batchjobs.server import project_apps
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


def _watch_rights() -> None:
    """Put changes to clients, to groups and to what users may do into the audit trail."""
    audit.topics.update(client=audit.Topic(_("Clients")), role=audit.Topic(_("Roles and users")))
    fields, secrets = ("name", "grants", "revoked", "token_hash"), ["token_hash"]
    watched.watch(Client, Watch("client", fields, lambda one: one.granted("companies") or [UNKNOWN], secrets))
    watched.watch(apps.get_model("auth", "Group"), Watch("role", ("name", "permissions"), lambda group: [UNKNOWN]))
    rights = ("is_active", "is_staff", "is_superuser", "groups", "user_permissions")
    watched.watch(get_user_model(), Watch("role", rights, lambda user: [UNKNOWN]))
    watched.fallbacks.append(actor_for)


_watch_rights()
companyless_tasks.append(lambda name, params: name == sign_offs.TASK)
occurrences.dates_dropped.connect(raising.dates_dropped)
connection_created.connect(coroutines.guard_new_connection)
webhooks.hide_addresses()
roles.offers.append(_grants)
pre_migrate.connect(refuse_under_live_servers, sender=apps.get_app_config("batchjobs"))
pre_migrate.connect(roles.on_migrating)
post_migrate.connect(roles.on_migrated)
post_migrate.connect(project_apps.note_after_migrating, sender=apps.get_app_config("batchjobs"))
add_tones(
    good=["ended", "delivered", "alive"],
    bad=["error", "given_up", "timed_out", "crashed", "missing", "deadline", "missed", "in_doubt"],
    busy=["executing", ""],
    soon=["waiting", "pending", "ready", "parked", "sign_off", "prepared", "sending", "again"],
    halt=["canceling", "canceled", "aborted", "withhold", "draining", "contended", "late", "long", "at_risk"],
)
