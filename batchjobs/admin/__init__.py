from batchjobs import models
from batchjobs.admin import alerts, clients, deliveries, jobs, runs, setup
from batchjobs.kit.site import admin_site

for model, model_admin in {
    models.BatchJob: jobs.JobAdmin,
    models.Run: runs.RunAdmin,
    models.TaskRun: runs.TaskRunAdmin,
    models.Alert: alerts.AlertAdmin,
    models.Delivery: deliveries.DeliveryAdmin,
    models.BatchGroup: setup.GroupAdmin,
    models.BatchServer: setup.ServerAdmin,
    models.Calendar: setup.CalendarAdmin,
    models.ActivePeriod: setup.ActivePeriodAdmin,
}.items():
    admin_site().register(model, model_admin)
# An app with a proxy of its own keeps the one list, under its own address and permissions.
admin_site().register(models.Client.__subclasses__() or models.Client, clients.ClientAdmin)
