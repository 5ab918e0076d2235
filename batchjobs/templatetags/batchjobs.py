import json
from collections.abc import Iterable

from django import template
from django.utils.html import format_html

from batchjobs.jobs.status import counts_in_words
from batchjobs.kit import html, text
from batchjobs.kit.admin import KeepsOthersChanges
from batchjobs.kit.admin.forms import SHOWN
from batchjobs.kit.site import admin_url

register = template.Library()
register.simple_tag(admin_url)
register.simple_tag(html.badge)
register.filter(html.status_of)
register.filter(html.when)
register.filter(text.duration)
register.filter(counts_in_words)


@register.filter
def number(value: int) -> str:
    return f"{value:,}"


@register.filter
def in_words(value: object, most: int = 300) -> str:
    """A result or parameters. An object's own names and values stand without JSON's quotes."""

    def plain(part: object) -> str:
        return part if isinstance(part, str) else json.dumps(part, ensure_ascii=False)

    words = (
        ", ".join(f"{name}: {plain(part)}" for name, part in value.items())
        if isinstance(value, dict) and value
        else plain(value)
    )
    return words if len(words) <= most else f"{words[:most]}…"


@register.simple_tag
def shown_values(forms: Iterable[object]) -> str:
    """What the page's forms show, so that saving can tell the user's changes from a colleague's."""
    values = {
        name: digest
        for form in forms
        if isinstance(form, KeepsOthersChanges)
        for name, digest in form.shown_values().items()
    }
    return format_html('<input type="hidden" name="{}" value="{}">', SHOWN, json.dumps(values)) if values else ""
