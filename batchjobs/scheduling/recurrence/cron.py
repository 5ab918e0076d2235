"""Spellings that cron takes and cronsim does not."""

import re

SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


def spelled_out(expression: str) -> str:
    fields = SHORTHANDS.get(expression.strip().lower(), expression).split()
    if len(fields) == 5:  # a range of weekdays may end on Sunday, which is then day 7
        fields[4] = re.sub(r"\b([1-6]|mon|tue|wed|thu|fri|sat)-(sun|0)\b", r"\1-7", fields[4], flags=re.IGNORECASE)
    return " ".join(fields)
