"""Text that is safe to store and pleasant to read."""

import traceback
from collections.abc import Iterable
from datetime import datetime, timedelta, tzinfo
from itertools import islice

from django.core.exceptions import ValidationError

from batchjobs.kit import shown_zone

MESSAGE_LIMIT = 2_000
TRACEBACK_LIMIT = 20_000


def storable(text: str, limit: int = MESSAGE_LIMIT) -> str:
    """Replace NULs and lone surrogates, which PostgreSQL refuses, and cut the middle out of overlong text."""
    if len(text) > limit:
        half = (limit - 3) // 2
        text = f"{text[:half]} … {text[-half:]}"
    return text.replace("\0", "\ufffd").encode(errors="replace").decode()


def checked_key(key: object, limit: int, what: str) -> str:
    """Return the key as text, or refuse it if it cannot be stored unchanged. A changed key could equal another."""
    if storable(text := "" if key is None else str(key), limit) != text:
        raise ValidationError(f"{what} is plain text of at most {limit} characters.")
    return text


def describe_error(error: BaseException) -> str:
    # The traceback module survives a __str__ that raises.
    message = str(traceback.TracebackException(type(error), error, None, compact=True))
    return storable(f"{type(error).__name__}: {message}".removesuffix(": "))


def traceback_of(error: BaseException) -> str:
    return storable("".join(traceback.format_exception(error)), TRACEBACK_LIMIT)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def first_of(things: Iterable[object], most: int) -> str:
    """List at most `most` of the things, as in "a, b and more"."""
    names = [str(thing) for thing in islice(things, most + 1)]
    return ", ".join(names[:most]) + (" and more" if len(names) > most else "")


def duration(span: timedelta | None) -> str:
    if span is None:
        return "–"
    seconds = span.total_seconds()
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes, seconds = divmod(int(seconds), 60)
    if minutes < 60:
        return f"{minutes} min {seconds} s"
    return f"{minutes // 60} h {minutes % 60} min" if minutes < 48 * 60 else f"{span.days} days"


def moment(when: datetime, zone: tzinfo | None = None) -> str:
    """The one format of times. `zone` is for a reader whose own is not known."""
    return f"{when.astimezone(shown_zone.of_user() or zone or shown_zone.current()):%Y-%m-%d %H:%M %Z}"


def spaced(name: str) -> str:
    """A programmer's name, as words."""
    return name.replace("_", " ")


def sentence(text: str) -> str:
    """End the text with a full stop if it needs one, so that another sentence can follow."""
    return text if not text or text.endswith((".", "!", "?")) else f"{text}."
