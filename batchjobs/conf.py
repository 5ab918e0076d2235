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
    "DESTINATIONS": {},
    "SCOPES": "",
    "SHARED_MODELS": [],
    "SITE_URL": "",
    "COPY": False,
    "DAY_STARTS": "00:00",
    "HEARTBEAT_URL": "",
}


def setting(name: str) -> Any:
    return getattr(settings, "BATCHJOBS", {}).get(name, DEFAULTS[name])


def is_copy() -> bool:
    """Whether this is a copy of a real system, which must send nothing to the outside and take nothing from it."""
    return bool(setting("COPY"))
