"""What makes two spellings the same vendor, or the same invoice number. The database computes both."""

from string import ascii_uppercase

from django.db.models import CharField, Expression, F, Func, Value
from django.db.models.functions import Collate, Concat, Left, Length, Upper

# Beside ASCII: the spaces, dashes, quotes and dots that word processors put in.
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
    """Unicode has two ways to write ü."""
    return _call("normalize", text)


def name_key(text: Text) -> Func:
    return _without(_SPACES, composed(text))


def number_key(text: Text) -> Func:
    return _without(_SPACES + _PUNCTUATION, text)


def without_zeros(key: Text) -> Func:
    """A number key without the zeros at its start or after its first letters. A regular expression is far slower."""
    digits = _call("ltrim", key, ascii_uppercase)
    return composed(Concat(Left(key, Length(key) - Length(digits)), _call("ltrim", digits, "0")))


def digits_of(number: Text) -> Func:
    """The same for all numbers that are the same without zeros, and far quicker to work out."""
    return _call("ltrim", _call("regexp_replace", Collate(number, "C"), "[^0-9]+", "", "g"), "0")
