from batchjobs import models
from batchjobs.admin import alerts, jobs, runs, setup
from batchjobs.kit.site import admin_site

for model, model_admin in {
    models.BatchJob: jobs.JobAdmin,
    models.Run: runs.RunAdmin,
    models.TaskRun: runs.TaskRunAdmin,
    models.Alert: alerts.AlertAdmin,
    models.BatchGroup: setup.GroupAdmin,
    models.BatchServer: setup.ServerAdmin,
    models.Calendar: setup.CalendarAdmin,
    models.ActivePeriod: setup.ActivePeriodAdmin,
}.items():
    admin_site().register(model, model_admin)
