"""System checks: each names a wrong setting and its fix."""

from typing import Any

from django.apps import apps
from django.conf import settings
from django.core import checks

from staging.conf import DEFAULTS, setting
from staging.readers import currency_digits


@checks.register("batchjobs")
def check_settings(**kwargs: Any) -> list[checks.CheckMessage]:
    found: list[checks.CheckMessage] = [
        checks.Error(f"STAGING has no setting {name}.", hint=f"It knows {', '.join(DEFAULTS)}.", id="staging.E001")
        for name in getattr(settings, "STAGING", {})
        if name not in DEFAULTS
    ]
    if (currency := setting("CURRENCY")) and currency_digits(currency) is None:
        hint = "Use an ISO code in capitals, such as EUR."
        found.append(checks.Error(f"STAGING['CURRENCY'] is {currency!r}.", hint=hint, id="staging.E002"))
    if (timeout := setting("ARRIVAL_TIMEOUT_SECONDS")) is not None and not (
        isinstance(timeout, int | float) and timeout > 0
    ):
        problem, hint = f"STAGING['ARRIVAL_TIMEOUT_SECONDS'] is {timeout!r}.", "Set it to a number above 0, or to None."
        found.append(checks.Error(problem, hint=hint, id="staging.E003"))
    if not apps.is_installed("ninja"):
        hint = "Add 'ninja' to INSTALLED_APPS."
        found.append(checks.Warning("The HTTP API's pages will load from a CDN.", hint=hint, id="staging.W001"))
    return found
