from batchproject.settings import *  # noqa: F403
from batchproject.settings import BATCHJOBS, INSTALLED_APPS, LOGGING, MIDDLEWARE, STAGING

INSTALLED_APPS += ["books"]
ALLOWED_HOSTS = ["testserver"]
ROOT_URLCONF = "books.urls"
# Spelled out, as a host with settings of its own has them.
MIDDLEWARE = [*(name for name in MIDDLEWARE if "batchjobs" not in name), "batchjobs.middleware.PopupAlerts"]
LOGGING["filters"] = {"task": {"()": "batchjobs.logs.TaskFilter"}}
BATCHJOBS |= {
    "THREADS": 2,
    "LEASE_SECONDS": 15,
    "GRACE_SECONDS": 20,
    "POLL_SECONDS": 1,
    "RETRY_SECONDS": 0.05,
    "ADMIN_SITE": "django.contrib.admin.site",
    "METRICS_TOKEN": "metrics",
}
STAGING |= {"CURRENCY": "EUR", "MAX_FILE_BYTES": 10**7, "INLINE_BYTES": 10**6, "ALERT_QUIET_SECONDS": 0}
