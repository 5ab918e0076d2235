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
