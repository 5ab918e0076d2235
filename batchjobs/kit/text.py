"""Text that is safe to store and pleasant to read."""

import traceback
from collections.abc import Iterable
from datetime import date, datetime, timedelta, tzinfo
from decimal import Decimal
from itertools import islice

from django.conf import settings
from django.core.exceptions import ValidationError
from django.utils import formats, translation
from django.utils.functional import lazy
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from batchjobs.kit import shown_zone
from batchjobs.kit.language import Words

MESSAGE_LIMIT = 2_000
TRACEBACK_LIMIT = 20_000


def storable(text: str, limit: int = MESSAGE_LIMIT) -> str:
    """Replace NULs and lone surrogates, which PostgreSQL refuses, and cut the middle out of overlong text."""
    if len(text) > limit:
        half = (limit - 3) // 2
        text = f"{text[:half]} … {text[-half:]}"
    return text.replace("\0", "\ufffd").encode(errors="replace").decode()


def checked_key(key: object, limit: int, refusal: Words) -> str:
    """Return the key as text, or refuse it if it cannot be stored unchanged. A changed key could equal another.

    `refusal` is the message, with the placeholder `{limit}`.
    """
    if storable(text := "" if key is None else str(key), limit) != text:
        raise ValidationError(refusal.format(limit=limit))
    return text


def describe_error(error: BaseException) -> str:
    # The traceback module survives a __str__ that raises.
    message = str(traceback.TracebackException(type(error), error, None, compact=True))
    return storable(f"{type(error).__name__}: {message}".removesuffix(": "))


def traceback_of(error: BaseException) -> str:
    return storable("".join(traceback.format_exception(error)), TRACEBACK_LIMIT)


def number(value: int | float | Decimal, places: int | None = None) -> str:
    """Write a number with the active locale's marks. Without `places`, it keeps the decimal places that it has."""
    style = f".{places}f" if places is not None else "f" if isinstance(value, Decimal) else ""
    if _is_plain_english():
        return format(value, f",{style}")
    return formats.number_format(format(value, style), force_grouping=True)


def quoted(name: object) -> str:
    # Translators: Only the quotation marks change.
    return _("“{name}”").format(name=name)


def yes_or_no(value: bool) -> str:
    return _("yes") if value else _("no")


def first_of(things: Iterable[object], most: int) -> str:
    """List at most `most` of the things, as in "a, b and more"."""
    names = [str(thing) for thing in islice(things, most + 1)]
    listed = ", ".join(names[:most])
    return _("{names} and more").format(names=listed) if len(names) > most else listed


def duration(span: timedelta | None) -> str:
    if span is None:
        return "–"
    seconds = span.total_seconds()
    if seconds < 1:
        return _("{milliseconds} ms").format(milliseconds=number(seconds * 1000, 0))
    if seconds < 60:
        return _("{seconds} s").format(seconds=number(seconds, 1))
    minutes, seconds = divmod(int(seconds), 60)
    if minutes < 60:
        return _("{minutes} min {seconds} s").format(minutes=minutes, seconds=seconds)
    if minutes < 48 * 60:
        return _("{hours} h {minutes} min").format(hours=minutes // 60, minutes=minutes % 60)
    return ngettext("{count} day", "{count} days", span.days).format(count=number(span.days))


def calendar_date(day: date) -> str:
    """Write a date as the active locale does.

    American English is also what a project has that chose no language, and most of the world misreads its 03/04/2026.
    So it gets 2026-03-04.
    """
    if _is_plain_english():
        return f"{day:%Y-%m-%d}"
    return formats.date_format(day, "SHORT_DATE_FORMAT")


def _is_plain_english() -> bool:
    return not settings.USE_I18N or (translation.get_language() or "en").lower() in ("en", "en-us")


# A lazy text is made when it is stored or shown, so its values must wait for that language too.
lazy_date, lazy_number = lazy(calendar_date, str), lazy(number, str)


def date_and_time(when: datetime, zone: tzinfo | None = None) -> tuple[str, str]:
    """Return the two halves of `moment`."""
    local = when.astimezone(shown_zone.of_user() or zone or shown_zone.current())
    return calendar_date(local), f"{local:%H:%M %Z}"


def moment(when: datetime, zone: tzinfo | None = None) -> str:
    """The one format of times. `zone` is for a reader whose own is not known."""
    return " ".join(date_and_time(when, zone))


def spaced(name: str) -> str:
    """A programmer's name, as words."""
    return name.replace("_", " ")


def sentence(text: str) -> str:
    """End the text with a full stop if it needs one, so that another sentence can follow."""
    return text if not text or text.endswith((".", "!", "?")) else f"{text}."
