"""Pieces of pages: badges, times and links."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from django.utils.html import format_html

from batchjobs.kit import shown_zone
from batchjobs.kit.site import admin_url
from batchjobs.kit.text import date_and_time

# Status never depends on colour alone: each tone has a sign, and each badge a word.
_SIGNS = {"good": "✓", "bad": "✕", "busy": "▶", "soon": "◷", "halt": "■", "off": "–"}
_tones: dict[str, str] = {}


def add_tones(**statuses_by_tone: Iterable[str]) -> None:
    _tones.update({status: tone for tone, statuses in statuses_by_tone.items() for status in statuses})


def look(status: str) -> tuple[str, str]:
    """Return the status's tone, which is a CSS class such as "good" or "bad", and the sign for that tone."""
    tone = _tones.get(status, "off")
    return tone, _SIGNS[tone]


def badge(status: str, label: object) -> str:
    return format_html('<span class="bj-badge bj-{}">{} {}</span>', *look(status), label)


def status_of(instance: Any) -> str:
    return badge(instance.status, instance.get_status_display())


def when(instant: datetime | None) -> str:
    """Render a time to the minute. The seconds show on hovering."""
    if instant is None:
        return "–"
    exact, (day, time) = instant.astimezone(shown_zone.current()), date_and_time(instant)
    html = '<time datetime="{}" title="{}"><span>{}</span> <span>{}</span></time>'
    return format_html(html, exact.isoformat(timespec="seconds"), f"{exact:%H:%M:%S}", day, time)


def link(text: object, name: str, *args: object) -> str:
    return format_html('<a href="{}">{}</a>', admin_url(name, *args), text)


def link_to(instance: Any) -> str:
    return link(instance, f"{instance._meta.app_label}_{instance._meta.model_name}_change", instance.pk)
