"""What makes two spellings the same vendor, or the same invoice number. The database computes both."""

from string import ascii_uppercase

from django.db.models import CharField, Expression, F, Func, Value
from django.db.models.functions import Collate, Concat, Left, Length, Upper

# Besides ASCII, these cover the spaces, dashes, quotes and dots that word processors put in.
_SPACES = r"[:space:]\u00a0\u2000-\u200b\u202f\u3000"
_PUNCTUATION = r"!-/:-@\[-`{-~\u00ad\u00b7\u2010-\u2027\u2212"

Text = str | F | Expression


def _call(function: str, text: Text, *constants: str) -> Func:
    return Func(
        F(text) if isinstance(text, str) else text, *map(Value, constants), function=function, output_field=CharField()
    )


def _without(characters: str, text: Text) -> Func:
    return Upper(_call("regexp_replace", text, f"[{characters}]+", "", "g"))


def composed(text: Text) -> Func:
    """Normalise the text to NFC, because Unicode has two ways to write a letter such as ü."""
    return _call("normalize", text)


def name_key(text: Text) -> Func:
    return _without(_SPACES, composed(text))


def number_key(text: Text) -> Func:
    return _without(_SPACES + _PUNCTUATION, text)


def without_zeros(key: Text) -> Func:
    """Remove the zeros at the start of a number key, or after its first letters. A regex would be far slower."""
    digits = _call("ltrim", key, ascii_uppercase)
    return composed(Concat(Left(key, Length(key) - Length(digits)), _call("ltrim", digits, "0")))


def digits_of(number: Text) -> Func:
    """Keep only the digits of an invoice number, without leading zeros.

    Numbers that are equal under `without_zeros` are equal here too, and this is far quicker, so it serves as a first
    filter.
    """
    return _call("ltrim", _call("regexp_replace", Collate(number, "C"), "[^0-9]+", "", "g"), "0")
