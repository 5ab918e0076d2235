"""The `STAGING` setting, with its defaults."""

from typing import Any

from django.conf import settings

DEFAULTS: dict[str, Any] = {
    "CURRENCY": "",
    "FINANCIAL_YEAR_STARTS": "01-01",
    "MAX_FILE_BYTES": 200 * 1024 * 1024,
    "INLINE_BYTES": 1024 * 1024,
    "MAX_REQUEST_LINES": 1000,
    "ALERT_QUIET_SECONDS": 10,
    "ARRIVAL_TIMEOUT_SECONDS": 300,
    "EXPORTS": (),
    "INBOXES": {},
    "APPROVAL": (),
}


def setting(name: str) -> Any:
    return getattr(settings, "STAGING", {}).get(name, DEFAULTS[name])
