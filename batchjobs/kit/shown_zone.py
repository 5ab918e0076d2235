"""The zone in which a page shows its times: the one that the host has activated, or else the browser's.

It is only for showing. Activating it would also change how a file's times are read, and which day is today.
"""

from contextlib import suppress
from datetime import tzinfo
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from asgiref.local import Local
from django.core.exceptions import ValidationError
from django.core.signals import request_finished
from django.dispatch import receiver
from django.utils import timezone

from batchjobs.kit.clock import zone_named

if TYPE_CHECKING:  # The process that unpacks a workbook imports this module, and would start twice as slowly.
    from django.http import HttpRequest

COOKIE = "batchjobs_zone"  # admin.js sets it
_browser = Local()


def follow(request: "HttpRequest") -> None:
    """Use the zone from the browser's cookie until the request ends."""
    _browser.zone = None
    with suppress(ValidationError, KeyError):
        _browser.zone = zone_named(unquote(request.COOKIES[COOKIE])[:60])


def of_user() -> tzinfo | None:
    """The zone that the host has activated, or else the browser's. Returns None if neither is known."""
    if timezone.get_current_timezone() != timezone.get_default_timezone():
        return timezone.get_current_timezone()
    return getattr(_browser, "zone", None)


def current() -> tzinfo:
    return of_user() or timezone.get_default_timezone()


@receiver(request_finished)
def _forget(**kwargs: Any) -> None:
    _browser.zone = None
