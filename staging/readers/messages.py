"""Small parts that refusals, problems and warnings share."""

import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from batchjobs.kit.language import Words
from batchjobs.kit.refusals import Refusal, message_of
from batchjobs.kit.text import number

from .contract import MEGABYTE, Proposal

MOST_LINES_NAMED = 10


class Unreadable(Exception):
    """One cell has no value. The message has the placeholders {column} and {cell}, and one for each of `values`."""

    def __init__(self, message: Words, **values: object) -> None:
        self._message, self._values = message, values

    def about(self, title: str, cell: str) -> str:
        return self._message.format(column=quote(title), cell=quote(cell), **self._values)


@dataclass
class _Warning:
    message: Words
    count: int = 0
    lines: list[int] = field(default_factory=list)
    last_line: int = 0

    def __str__(self) -> str:
        if not self.count:
            return str(self.message)
        lines = ", ".join(map(str, self.lines))
        if more := self.count - len(self.lines):
            lines = ngettext("{lines} and {count} more", "{lines} and {count} more", more).format(
                lines=lines, count=number(more)
            )
        # Translators: {message} is a whole warning, and {lines} lists line numbers.
        return ngettext("{message} ({count} line: {lines})", "{message} ({count} lines: {lines})", self.count).format(
            message=self.message, count=number(self.count), lines=lines
        )


class Warnings:
    """Keeps one warning for each topic, so that a million odd lines do not make a million warnings."""

    def __init__(self) -> None:
        self._by_topic: dict[str, _Warning] = {}

    @property
    def messages(self) -> list[str]:
        return list(map(str, self._by_topic.values()))

    def once(self, message: str) -> None:
        """Add a warning about the file as a whole, unless it has been added already."""
        self._by_topic.setdefault(message, _Warning(message))

    def on_lines(self, topic: str, message: Words, lines: Iterable[int]) -> None:
        """Add lines to a topic's warning. They must come in rising order, so that a later pass counts none twice."""
        for line in lines:
            warning = self._by_topic.get(topic) or self._by_topic.setdefault(topic, _Warning(message))
            if line > warning.last_line:
                warning.count, warning.last_line = warning.count + 1, line
                if len(warning.lines) < MOST_LINES_NAMED:
                    warning.lines.append(line)


class Questions(Refusal):
    """All that must be settled before a file can be read, with any proposal and the columns to choose from."""

    def __init__(
        self, asked: Iterable[str], proposal: Proposal | None = None, columns: Mapping[str, str] | None = None
    ) -> None:
        self.asked, self.proposal = list(dict.fromkeys(asked)), proposal or Proposal()
        self.columns = dict(columns or {})  # This maps each column's name to its first value.
        super().__init__("\n".join([*self.asked, *advice_on(self.proposal)]))

    @classmethod
    def of(cls, refusal: ValidationError) -> "Questions":
        return refusal if isinstance(refusal, Questions) else cls([message_of(refusal)])


def advice_on(proposal: Proposal) -> list[str]:
    if not proposal:
        return []
    flags = ["--no-header"] if proposal.no_header else []
    flags += [flag("map", f"{name}={title}") for name, title in proposal.mapping.items()]
    flags += [flag("fill-down", name) for name in proposal.fill_down]
    flags += [flag("skip", rule) for rule in proposal.skip]
    flags += [flag(name, value) for name, value in (("sign", proposal.sign), ("scale", proposal.scale)) if value]
    introduction = _("Check this proposal. If it is right, add:")
    if proposal.origin:
        introduction = _("{import_name} had the same headers. If its options are right for this file too, add:").format(
            import_name=proposal.origin
        )
    reasons = (
        [_("What speaks for the proposal: {reasons}.").format(reasons="; ".join(proposal.reasons))]
        if proposal.reasons
        else []
    )
    return [*reasons, " ".join([introduction, *flags])]


def flag(name: str, value: str, *, always_quoted: bool = False) -> str:
    """Write an option with its value so that it is safe to paste into a shell, whatever the file's headers hold."""
    value = " ".join(value.split())
    quoted = shlex.quote(value)
    if (always_quoted or quoted != value) and not re.search(r'["$`\\!]', value):
        quoted = f'"{value}"'
    return f"--{name}={quoted}" if value.startswith("-") else f"--{name} {quoted}"


def on_line(line: int | str, message: str) -> str:
    return _("Line {line}: {message}").format(line=line, message=message)


def shorten(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def quote(text: str) -> str:
    return '"' + shorten(" ".join(text.split()), 60) + '"'


def quote_all(texts: Iterable[str]) -> str:
    return shorten(", ".join(map(quote, texts)), 1500)


def line_text(row: Iterable[str]) -> str:
    return shorten(" | ".join(filter(None, map(str.strip, row))), 300)


def size_text(size: int) -> str:
    if size < MEGABYTE:
        return ngettext("{count} byte", "{count} bytes", size).format(count=number(size))
    megabytes = round(size / MEGABYTE, 1)
    return _("{megabytes} MB").format(megabytes=number(megabytes, 0 if megabytes.is_integer() else 1))
