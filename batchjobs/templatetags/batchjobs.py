import json
from collections.abc import Iterable, Mapping
from datetime import datetime

from django import template
from django.forms import BaseForm, BoundField
from django.http import HttpRequest
from django.utils import formats
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from batchjobs.engine import hooks
from batchjobs.jobs.watching.status import counts_in_words, each_count_in_words
from batchjobs.kit import html, text
from batchjobs.kit.admin import KeepsOthersChanges
from batchjobs.kit.admin.forms import SHOWN
from batchjobs.kit.site import admin_url
from batchjobs.tasks.dialogs import params_in_words

register = template.Library()
register.simple_tag(admin_url)
register.simple_tag(html.badge)
register.filter(html.status_of)
register.filter(html.when)
register.filter(html.link_to)
register.filter(text.duration)
register.filter(text.moment)
register.filter(text.calendar_date)
register.filter(params_in_words)
register.filter(counts_in_words)


@register.simple_tag
def linked_counts(request: HttpRequest, run_id: int, counts: Mapping[str, int]) -> str:
    urls = {name: url for of_app in hooks.count_links for name, url in of_app(request, run_id).items()}
    parts = [
        format_html('<a href="{}">{}</a>', urls[name], words) if name in urls and counts[name] else words
        for name, words in each_count_in_words(counts).items()
    ]
    return format_html_join(", ", "{}", ((part,) for part in parts))


@register.filter
def number(value: float) -> str:
    return text.number(int(value))


@register.simple_tag
def decimal_mark() -> str:
    return str(formats.get_format("DECIMAL_SEPARATOR"))


@register.filter(expects_localtime=True)
def day_of(instant: datetime) -> str:
    return text.calendar_date(instant.date())


# These four put markup around a value of a translated sentence, so that the sentence itself needs none.
@register.filter
def strong(value: object) -> str:
    return format_html("<strong>{}</strong>", value)


@register.filter
def code(value: object) -> str:
    return format_html("<code>{}</code>", value)


@register.filter
def linked(value: object, url: str) -> str:
    return format_html('<a href="{}">{}</a>', url, value)


@register.filter
def links(instances: Iterable[object]) -> str:
    return format_html_join(", ", "{}", ((html.link_to(instance),) for instance in instances))


@register.filter
def in_words(value: object, most: int = 300) -> str:
    """Show a result or parameters as short text. A dict's own keys and text values appear without JSON's quotes."""

    def plain(part: object) -> str:
        return part if isinstance(part, str) else json.dumps(part, ensure_ascii=False)

    words = (
        ", ".join(f"{name}: {plain(part)}" for name, part in value.items())
        if isinstance(value, dict) and value
        else plain(value)
    )
    return words if len(words) <= most else f"{words[:most]}…"


@register.filter
def unbroken(amounts: str) -> str:
    """A list of amounts may wrap between them, and never inside one."""
    if isinstance(amounts, SafeString):
        return amounts
    return format_html_join("; ", '<span class="nowrap">{}</span>', ((amount,) for amount in amounts.split("; ")))


@register.filter
def sign(status: str) -> str:
    return format_html('<span class="bj-sign bj-{}" aria-hidden="true">{}</span>', *html.look(status))


@register.filter
def folded(form: BaseForm, is_folded: object) -> list[BoundField]:
    """Return the form's folded fields, or its other visible ones. `folded_fields` names those that few people need."""
    names = getattr(form, "folded_fields", ())
    return [field for field in form.visible_fields() if (field.name in names) == bool(is_folded)]


@register.filter
def any_folded(forms: Iterable[BaseForm]) -> list[BoundField]:
    return [field for form in forms for field in folded(form, True)]


@register.filter
def any_wrong(fields: Iterable[BoundField]) -> bool:
    return any(field.errors for field in fields)


@register.filter
def any_filled(fields: Iterable[BoundField]) -> bool:
    return any(field.value() for field in fields)


@register.simple_tag
def mistakes(forms: Iterable[BaseForm]) -> list[tuple[BoundField | None, str]]:
    """All that is wrong with a page's forms, for its top."""
    return [
        (form[name] if name in form.fields else None, str(error))
        for form in forms
        for name, errors in form.errors.items()
        for error in errors
    ]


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
