"""Small parts that refusals, problems and warnings share."""

import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from django.core.exceptions import ValidationError

from batchjobs.kit.refusals import Refusal, message_of
from batchjobs.kit.text import counted

from .contract import MEGABYTE, Proposal

MOST_LINES_NAMED = 10


class Unreadable(Exception):
    """One cell has no value. The message completes the sentence 'Column "X" holds "y", which ...'."""


@dataclass
class _Warning:
    message: str
    count: int = 0
    lines: list[int] = field(default_factory=list)
    last_line: int = 0

    def __str__(self) -> str:
        if not self.count:
            return self.message
        more = f" and {self.count - len(self.lines):,} more" if self.count > len(self.lines) else ""
        return f"{self.message} ({counted(self.count, 'line')}: {', '.join(map(str, self.lines))}{more})"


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

    def on_lines(self, topic: str, message: str, lines: Iterable[int]) -> None:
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
    introduction = "Check this proposal. If it is right, add:"
    if proposal.origin:
        introduction = f"{proposal.origin} had the same headers. If its options are right for this file too, add:"
    reasons = [f"What speaks for the proposal: {'; '.join(proposal.reasons)}."] if proposal.reasons else []
    return [*reasons, " ".join([introduction, *flags])]


def flag(name: str, value: str) -> str:
    """Write an option with its value so that it is safe to paste into a shell, whatever the file's headers hold."""
    value = " ".join(value.split())
    quoted = shlex.quote(value)
    if quoted != value and not re.search(r'["$`\\!]', value):
        quoted = f'"{value}"'
    return f"--{name}={quoted}" if value.startswith("-") else f"--{name} {quoted}"


def shorten(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def quote(text: str) -> str:
    return '"' + shorten(" ".join(text.split()), 60) + '"'


def quote_all(texts: Iterable[str]) -> str:
    return shorten(", ".join(map(quote, texts)), 1500)


def line_text(row: Iterable[str]) -> str:
    return shorten(" | ".join(filter(None, map(str.strip, row))), 300)


def size_text(size: int) -> str:
    return f"{size / MEGABYTE:,.1f} MB".replace(".0 ", " ") if size >= MEGABYTE else f"{size:,} bytes"
