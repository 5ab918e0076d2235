"""Messages about a file name the flags of `staging_import`. A page names its own controls in their place."""

import re
import shlex
from typing import Any

from django import forms

from batchjobs.kit.text import spaced

_WORD = r"""(?:"[^"]*"|'[^']*')+|[^\s"']*[^\s"'.,;]"""
_VALUES = {
    "map": rf"(?=\S*=|[\"'])(?:{_WORD})",
    "sign": rf"none|(?=\S*=|[\"'])(?:{_WORD})",
    "sheet": r""""[^"]*"|'[^']*'|\S+(?=\.$)""",
    "date-order": "dmy|mdy",
    "decimal-mark": "[.,]",
    "fill-down": r"\w+(?= --|$)",
}
_FLAG = re.compile(r"(?<!\S)--([a-z]+(?:-[a-z]+)*)")


def naming_controls(message: str, form: forms.Form) -> str:
    said, done = "", 0
    while found := _FLAG.search(message, done):
        value = re.compile(f"[ =]({_VALUES.get(found[1], '(?!)')})").match(message, found.end())
        control = _control(form.fields, found[1].replace("-", "_"), shlex.split(value[1])[0] if value else "")
        end = (value or found).end()
        said, done = said + message[done : found.start()] + (control or message[found.start() : end]), end
    return said + message[done:]


def _control(fields: dict[str, Any], option: str, value: str) -> str:
    if option == "map":
        field, _, value = value.partition("=")
        if not field:
            return "the choice of columns"
        option, value = f"map_{field}", "" if value == "COLUMN" else value
    if (control := fields.get(option) or fields.get(f"flag_{option}")) is None:
        return ""
    label = control.label or spaced(option).capitalize()
    if option == "sign" and "=" in value:
        column, _, negative = value.rpartition("=")
        return f"“{label}: {column}” with “{fields['sign_value'].label}: {negative}”"
    shown = value if option.startswith("map_") else dict(getattr(control, "choices", ())).get(value, value)
    return f"“{label}: {shown}”" if value else f"“{label}”"
