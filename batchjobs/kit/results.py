"""What other people's code returns, as JSON."""

import json

from django.core.serializers.json import DjangoJSONEncoder
from django.utils.translation import gettext as _

from batchjobs.kit.text import describe_error, number


class NotStorable(Exception):
    """A result cannot be stored as JSON. That is no reason to undo the work that returned the result."""


def as_json(value: object, most_bytes: int) -> str:
    """Serialise a result, or raise `NotStorable`. Amounts, dates and UUIDs become text."""
    try:
        text = json.dumps(value, cls=DjangoJSONEncoder, ensure_ascii=False, allow_nan=False)
        size = len(text.encode())
    except Exception as error:
        raise NotStorable(describe_error(error)) from None
    if size > most_bytes or "\\u0000" in text:
        # Translators: This says why a task's result cannot be stored. NUL is the name of a character.
        raise NotStorable(_("It has over {limit} bytes, or a NUL.").format(limit=number(most_bytes)))
    return text
