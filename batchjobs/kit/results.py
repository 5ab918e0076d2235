"""What other people's code returns, as JSON."""

import json

from django.core.serializers.json import DjangoJSONEncoder

from batchjobs.kit.text import describe_error


class NotStorable(Exception):
    """It is no reason to undo the work that returned it."""


def as_json(value: object, most_bytes: int) -> str:
    """Amounts, dates and UUIDs become text."""
    try:
        text = json.dumps(value, cls=DjangoJSONEncoder, ensure_ascii=False, allow_nan=False)
        size = len(text.encode())
    except Exception as error:
        raise NotStorable(describe_error(error)) from None
    if size > most_bytes or "\\u0000" in text:
        raise NotStorable(f"It has over {most_bytes:,} bytes, or a NUL.")
    return text
