from django import template

from batchjobs.jobs.status import counts_in_words
from batchjobs.kit import html, text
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
