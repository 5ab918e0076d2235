"""Finding and replacing values in texts, whatever their letter case, punctuation and spacing."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from html import escape
from typing import Any

from staging.models import ERASED

_WORD = re.compile(r"[^\W_]+")
# With more values than this, a search for a word of each is no quicker than reading everything.
_MOST_CLUES = 200


class Scrubber:
    def __init__(self, values: Iterable[str]) -> None:
        self._by_first_word: dict[str, set[tuple[str, ...]]] = defaultdict(set)
        for words in (_words_of(text) for value in values if is_distinctive(value) for text in _spellings(value)):
            self._by_first_word[words[0]].add(words)

    def __bool__(self) -> bool:
        return bool(self._by_first_word)

    @property
    def clues(self) -> list[str]:
        """Return texts of which every match holds one, in some letter case. It is empty if there is no such list."""
        phrases = (phrase for phrases in self._by_first_word.values() for phrase in phrases)
        # Only ASCII has the same letter case everywhere, and "ss" may stand for "ß".
        found = {max(re.split("[^a-z0-9]|ss", " ".join(phrase)), key=len) for phrase in phrases}
        return [] if "" in found or len(found) > _MOST_CLUES else sorted(found)

    def finds(self, text: str) -> bool:
        clues, folded = self.clues, text.casefold()
        return (not clues or any(clue in folded for clue in clues)) and any(self._spans(text))

    def scrubbed(self, value: Any, *, keys_too: bool = False) -> Any:
        """Return the text or the JSON value with every match replaced."""
        if isinstance(value, list):
            return [self.scrubbed(item, keys_too=keys_too) for item in value]
        if isinstance(value, dict):
            renamed = ((self.scrubbed(key) if keys_too else key, key) for key in value)
            return {
                new if new == key else f"{new} {place}": self.scrubbed(value[key], keys_too=keys_too)
                for place, (new, key) in enumerate(renamed, 1)
            }
        if isinstance(value, str):
            for start, end in reversed(list(self._spans(value))):
                value = value[:start] + ERASED + value[end:]
        return value

    def _spans(self, text: str) -> Iterator[tuple[int, int]]:
        done = 0
        for first in _WORD.finditer(text):
            if first.start() >= done and (phrases := self._by_first_word.get(first[0].casefold())):
                ends = (_end_of(phrase, text, first.start()) for phrase in phrases)
                if end := max(ends):
                    yield first.start(), (done := end)


def is_distinctive(value: str) -> bool:
    """A shorter value, such as "12" or "A", would also match what has nothing to do with the person."""
    letters = "".join(_words_of(value))
    return len(letters) >= (7 if letters.isdigit() else 3 if letters.isascii() else 2) and letters != ERASED[1:-1]


def _words_of(text: str) -> tuple[str, ...]:
    return tuple(word.casefold() for word in _WORD.findall(text))


def _spellings(value: str) -> set[str]:
    """Return the value as it is, as programs escape it, and as an account number is written without its spaces."""
    joined = "".join(value.split()) if re.search(r"\d{4}", value) else value
    return {value, joined, json.dumps(value), ascii(value), escape(value), escape(value, quote=False)}


def _end_of(phrase: tuple[str, ...], text: str, start: int) -> int:
    """Return where the phrase ends in the text, or 0 if it does not stand at `start`."""
    found, end = _WORD.finditer(text, start), 0
    for word in phrase:
        if not (match := next(found, None)) or match[0].casefold() != word:
            return 0
        end = match.end()
    return end
