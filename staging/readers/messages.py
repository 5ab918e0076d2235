"""Small parts that refusals, problems and warnings share."""

from collections.abc import Iterable

from .contract import MEGABYTE


class Unreadable(Exception):
    """One cell has no value. The message completes the sentence 'Column "X" holds "y", which ...'."""


class Warnings:
    """The first warning on each topic, so that a million odd lines do not make a million warnings."""

    def __init__(self) -> None:
        self.messages: list[str] = []
        self._topics: set[str] = set()

    def once(self, topic: str, message: str) -> None:
        if topic not in self._topics:
            self._topics.add(topic)
            self.messages.append(message)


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
