"""What makes two spellings the same vendor, or the same invoice number. The database computes both."""

from django.db.models import CharField, Expression, F, Func, Value
from django.db.models.functions import Upper

# Beside ASCII: the spaces, dashes, quotes and dots that word processors put in.
_SPACES = r"[:space:]\u00a0\u2000-\u200b\u202f\u3000"
_PUNCTUATION = r"!-/:-@\[-`{-~\u00ad\u00b7\u2010-\u2027\u2212"


def _without(characters: str, text: str | Expression) -> Func:
    stripped = (F(text) if isinstance(text, str) else text, Value(f"[{characters}]+"), Value(""), Value("g"))
    return Upper(Func(*stripped, function="regexp_replace", output_field=CharField()))


def name_key(text: str | Expression) -> Func:
    return _without(_SPACES, text)


def number_key(text: str | Expression) -> Func:
    return _without(_SPACES + _PUNCTUATION, text)
