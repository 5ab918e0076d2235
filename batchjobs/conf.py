"""The `BATCHJOBS` setting, with its defaults."""

from typing import Any

from django.conf import settings

DEFAULTS: dict[str, Any] = {
    "THREADS": 4,
    "LEASE_SECONDS": 15,
    "GRACE_SECONDS": 20,
    "POLL_SECONDS": 5,
    "RETRY_SECONDS": 1,
    "WORKER_MEMORY_MB": 1024,
    "MAX_ATTACHMENT_MB": 20,
    "ADMIN_SITE": "django.contrib.admin.site",
    "METRICS_TOKEN": "",
    "WEBHOOKS": {},
    "SCOPES": "",
}


def setting(name: str) -> Any:
    return getattr(settings, "BATCHJOBS", {}).get(name, DEFAULTS[name])
