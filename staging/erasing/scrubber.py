"""Finding and replacing values in texts, whatever their letter case, punctuation and spacing."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from html import escape
from textwrap import wrap
from typing import Any
from unicodedata import normalize

from staging.models import ERASED

# A word may have accents that are stored apart from their letters.
_WORD = re.compile(r"(?:[^\W_]|[\u0300-\u036f])+")
_AMOUNT, _DATE = re.compile(r"[-+]?[\d.,]*[.,]\d{1,4}"), re.compile(r"\d{1,4}[-./]\d{1,2}[-./]\d{1,4}")
# Whatever stands under these keys in JSON is needed to add up or to recognise something.
_KEPT_KEYS = ("totals", "totals_before", "totals_after", "mapping", "idempotency_key", "kind", "code", "status")
# With more values than this, a search for a word of each is no quicker than reading everything.
_MOST_CLUES = 200


class Scrubber:
    def __init__(self, values: Iterable[str]) -> None:
        self._by_first_word: dict[str, set[tuple[str, ...]]] = defaultdict(set)
        self._values_by_phrase: dict[tuple[str, ...], set[str]] = defaultdict(set)
        for value in filter(is_distinctive, values):
            for words in map(_words_of, _spellings(value)):
                self._by_first_word[words[0]].add(words)
                self._values_by_phrase[words].add(value)

    def __bool__(self) -> bool:
        return bool(self._by_first_word)

    @cached_property
    def clues(self) -> list[str]:
        """Return texts of which every match holds one, in some letter case. It is empty if there is no such list."""
        phrases = (phrase for phrases in self._by_first_word.values() for phrase in phrases)
        # Only ASCII has the same letter case everywhere, and "ss" may stand for "ß".
        found = {max(re.split("[^a-z0-9]|ss", " ".join(phrase)), key=len) for phrase in phrases}
        return [] if "" in found or len(found) > _MOST_CLUES else sorted(found)

    def finds(self, text: str) -> bool:
        clues, folded = self.clues, text.casefold()
        return (not clues or any(clue in folded for clue in clues)) and any(self._spans(text))

    def values_in(self, text: str) -> set[str]:
        return {
            value for start, end in self._spans(text) for value in self._values_by_phrase[_words_of(text[start:end])]
        }

    def scrubbed(self, value: Any, *, keys_too: bool = False) -> Any:
        """Return the text or the JSON value with every match replaced."""
        if isinstance(value, list):
            return [self.scrubbed(item, keys_too=keys_too) for item in value]
        if isinstance(value, dict):
            done = {}
            for place, (key, item) in enumerate(value.items(), 1):
                new_key = key if not keys_too or (scrubbed := self.scrubbed(key)) == key else f"{scrubbed} {place}"
                done[new_key] = item if key in _KEPT_KEYS else self.scrubbed(item, keys_too=keys_too)
            return done
        if isinstance(value, str):
            for start, end in reversed(list(self._spans(value))):
                value = value[:start] + ERASED + value[end:]
        return value

    def _spans(self, text: str) -> Iterator[tuple[int, int]]:
        done = 0
        for first in _WORD.finditer(text):
            if first.start() >= done and (phrases := self._by_first_word.get(_folded(first[0]))):
                ends = (_end_of(phrase, text, first.start()) for phrase in phrases)
                if end := max(ends):
                    yield first.start(), (done := end)


def is_distinctive(value: str) -> bool:
    """An amount, or a value as short as "12" or "A", would also match what has nothing to do with the person."""
    if _AMOUNT.fullmatch(value.strip()) and not _DATE.fullmatch(value.strip()):
        return False
    letters = "".join(_words_of(value))
    return len(letters) >= (7 if letters.isdigit() else 3 if letters.isascii() else 2) and letters != ERASED[1:-1]


def identifies(value: str) -> bool:
    """Whether a text that holds this value is likely to be about the person. A date or one short word is not enough."""
    words = _words_of(value)
    is_short_word = len(words) == 1 and words[0].isascii() and words[0].isalpha() and len(words[0]) < 8
    return is_distinctive(value) and not (is_short_word or _DATE.match(value.strip()))


def _folded(word: str) -> str:
    return word.lower() if word.isascii() else normalize("NFC", word).casefold()


def _words_of(text: str) -> tuple[str, ...]:
    return tuple(_folded(word) for word in _WORD.findall(text))


def _spellings(value: str) -> set[str]:
    """Return the value as it is, as programs escape it, and as an account number is written with or without spaces."""
    found = {value, json.dumps(value), ascii(value), escape(value), escape(value, quote=False)}
    if re.search(r"\d{4}", value):
        found |= {joined := "".join(value.split()), " ".join(wrap(joined, 4))}
    return found


def _end_of(phrase: tuple[str, ...], text: str, start: int) -> int:
    """Return where the phrase ends in the text, or 0 if it does not stand at `start`."""
    found, end = _WORD.finditer(text, start), 0
    for word in phrase:
        if not (match := next(found, None)) or _folded(match[0]) != word:
            return 0
        end = match.end()
    return end
