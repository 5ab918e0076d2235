from datetime import datetime, timedelta

from django import template
from django.utils.html import format_html

from batchjobs import site, text

register = template.Library()

# Status never depends on colour alone: each has a sign and a word too.
_LOOKS = {
    "good": ("✓", ("ended", "processed", "staged", "alive")),
    "bad": ("✕", ("error", "timed_out", "crashed", "missing")),
    "busy": ("▶", ("executing", "in_processing", "staging", "")),
    "soon": ("◷", ("waiting", "ready", "to_be_processed", "uploaded")),
    "halt": ("■", ("canceling", "canceled", "aborted", "withhold", "draining", "contended", "late", "long", "rows")),
}


def look(status: str) -> tuple[str, str]:
    """The CSS class and the sign."""
    return next(((name, sign) for name, (sign, statuses) in _LOOKS.items() if status in statuses), ("off", "–"))


@register.simple_tag
def badge(status: str, label: object) -> str:
    return format_html('<span class="bj-badge bj-{}">{} {}</span>', *look(status), label)


@register.filter
def status_of(instance: object) -> str:
    return badge(instance.status, instance.get_status_display())  # type: ignore[attr-defined]


@register.filter
def when(moment: datetime | None) -> str:
    if moment is None:
        return "–"
    return format_html(
        '<time class="nowrap"><span>{}</span> <span>{}</span></time>', *text.moment(moment).split(" ", 1)
    )


@register.filter
def duration(span: timedelta | None) -> str:
    return "–" if span is None else text.duration(span)


@register.filter
def number(value: int) -> str:
    return f"{value:,}"


@register.filter
def row_counts(counts: dict[str, int]) -> str:
    return ", ".join(
        f"{value:,} {name}" for name, value in sorted(counts.items(), key=_rows_first) if name != "statements"
    )


def _rows_first(count: tuple[str, int]) -> tuple[bool, bool, str]:
    return count[0] != "rows", count[0] != "posted", count[0]


register.simple_tag(site.admin_url, name="admin_url")
