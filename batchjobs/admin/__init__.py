from django.utils.translation import gettext_lazy

from batchjobs import models
from batchjobs.admin import alerts, clients, deliveries, jobs, runs, setup, space
from batchjobs.conf import setting
from batchjobs.jobs.sign_offs import offered_to
from batchjobs.kit import watched
from batchjobs.kit.admin import navigation
from batchjobs.kit.admin.navigation import arrange_navigation
from batchjobs.kit.site import admin_site

for model, model_admin in {
    models.BatchJob: jobs.JobAdmin,
    models.Run: runs.RunAdmin,
    models.TaskRun: runs.TaskRunAdmin,
    models.Alert: alerts.AlertAdmin,
    models.Delivery: deliveries.DeliveryAdmin,
    models.Client: clients.ClientAdmin,
    models.BatchGroup: setup.GroupAdmin,
    models.BatchServer: setup.ServerAdmin,
    models.Calendar: setup.CalendarAdmin,
    models.ActivePeriod: setup.ActivePeriodAdmin,
}.items():
    admin_site().register(model, model_admin)

watched.name_users_of(admin_site())

_SIGN_OFFS = navigation.Page(
    gettext_lazy("Sign-offs"), "batchjobs_alert_sign_offs", lambda request: offered_to(request.user)
)
_NIGHTS = [
    navigation.Page(
        title, f"batchjobs_batchjob_{name}", lambda request: request.user.has_perm("batchjobs.view_batchjob")
    )
    # Translators: Tonight is the page that forecasts the coming runs.
    for name, title in (("tonight", gettext_lazy("Tonight")), ("calendar", gettext_lazy("Calendar")))
]
navigation.add(
    30, gettext_lazy("Batch jobs"), models.BatchJob, *_NIGHTS, models.Run, models.TaskRun, _SIGN_OFFS, models.Alert
)
navigation.add(60, gettext_lazy("Setup"), models.BatchServer, models.BatchGroup, models.Calendar, models.ActivePeriod)
navigation.add(
    60,
    gettext_lazy("Setup"),
    models.Client,
    models.Delivery,
    # Translators: This page shows what takes the space in the database.
    navigation.Page(gettext_lazy("Space"), "batchjobs_batchjob_space", space.may_see_space),
)
navigation.in_use[models.Delivery] = lambda: setting("WEBHOOKS") or models.Delivery.objects.exists()

__all__ = ["arrange_navigation"]
