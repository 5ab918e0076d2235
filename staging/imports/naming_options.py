"""Messages about a file name the flags of `staging_import`. Pages and inboxes replace those with their own names."""

import json
import re
import shlex
from collections.abc import Callable, Collection
from typing import Any

from django import forms
from django.utils.translation import gettext as _

from staging.imports.options import ImportOptions, label_for

_WORD = r"""(?:"[^"]*"|'[^']*')+|[^\s"']*[^\s"'.,;]"""
_PAIR = rf"(?=\S*=|[\"'])(?:{_WORD})"
_VALUES = {
    "map": _PAIR,
    "sign": f"none|{_PAIR}",
    "skip": f"none|{_PAIR}",
    "scale": r"-?[0-9]+(?:\.[0-9]+)?",
    "sheet": r""""[^"]*"|'[^']*'""",  # A bare word after the flag may be the sentence's own.
    "date-order": "dmy|mdy",
    "decimal-mark": "[.,]",
    "fill-down": r"\w+(?= --|\.?$)",
}
_FLAG = re.compile(r"(?<!\S)--([a-z]+(?:-[a-z]+)*)")
_PLACEHOLDERS = ("COLUMN", "COLUMN=VALUE")


def naming_controls(message: str, form: forms.Form) -> str:
    return _renaming(message, form.fields, lambda option, value: _control(form.fields, option, value))


def naming_inbox_options(message: str) -> str:
    return "\n".join(_renaming(line, (), _inbox_option) for line in message.splitlines())


def _renaming(message: str, controls: Collection[str], name_of: Callable[[str, str], str]) -> str:
    """Replace each known flag in the message, with its value, by what `name_of` returns.

    Two hyphens before any other word are quoted from the file, and stay as they are.
    """
    known = {"map", *ImportOptions().as_json(), *(name.removeprefix("flag_") for name in controls)}
    said, done = "", 0
    while found := _FLAG.search(message, done):
        option = found[1].replace("-", "_")
        value = re.compile(f"[ =]({_VALUES.get(found[1], '(?!)')})").match(message, found.end())
        end = (value or found).end()
        name = name_of(option, shlex.split(value[1])[0] if value else "") if option in known else ""
        said, done = said + message[done : found.start()] + (name or message[found.start() : end]), end
    return said + message[done:]


def _inbox_option(option: str, value: str) -> str:
    setting: object = dict([value.partition("=")[::2]]) if option == "map" else value
    # Translators: This replaces an option such as --map within any sentence, so it is best without an article.
    name = _('the inbox\'s option "{option}"').format(option=option)
    return f"{name}: {json.dumps(setting, ensure_ascii=False)}" if value else name


def _control(fields: dict[str, Any], option: str, value: str) -> str:
    if option == "map":
        field, _equals, value = value.partition("=")
        if not field:
            # Translators: This replaces an option such as --map within any sentence, so it is best without an article.
            return _("the choice of columns")
        # Translators: This is the choice to read no column for a field.
        option, value = f"map_{field}", value or _("Do not read")
    control = fields.get(option) or fields.get(f"flag_{option}")
    label = getattr(control, "label", "") or label_for(option)
    if option == "sign" and "=" in value and "sign_value" in fields:
        column, _equals, negative = value.rpartition("=")
        second = fields["sign_value"].label
        return (
            _("“{label}” and “{other_label}”").format(label=label, other_label=second)
            if value in _PLACEHOLDERS
            else _("“{label}: {column}” with “{other_label}: {value}”").format(
                label=label, column=column, other_label=second, value=negative
            )
        )
    shown = value if option.startswith("map_") else dict(getattr(control, "choices", ())).get(value, value)
    return (
        _("“{label}: {value}”").format(label=label, value=shown)
        if value and value not in _PLACEHOLDERS
        else _("“{text}”").format(text=label)
    )
