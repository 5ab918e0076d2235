"""JSON, as an array of objects, and JSON Lines. Both are streamed."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import IO, Any

from batchjobs.kit.refusals import Refusal

from .contract import ReadOptions
from .decoding import detect_encoding, opened, opening_of, text_lines
from .grid import LONGEST_LINE
from .messages import quote
from .records import BuiltInReader, Record

SHAPES = "It must be an array of objects, or have one object on each line."
_OPENING = re.compile(r'\[\s*([{\]]|\[\s*["\d]|$)|\{\s*["}]')
_AFTER_ITEM = re.compile(r"\s*([,\]]?)\s*")
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")


class _Object(dict[str, Any]):
    twice = ""  # a key that it has twice, of which a parser would silently keep the last value


def _object(pairs: list[tuple[str, Any]]) -> _Object:
    made = _Object((_encodable(name), _encodable(value)) for name, value in pairs)
    if len(made) < len(pairs):
        made.twice = _encodable(Counter(name for name, _ in pairs).most_common(1)[0][0])
    return made


def _encodable(value: Any) -> Any:
    if isinstance(value, str) and not (value.isascii() and "\0" not in value):
        return _LONE_SURROGATE.sub("\ufffd", value).replace("\0", "\ufffd")
    return value


_DECODER = json.JSONDecoder(parse_float=Decimal, parse_int=Decimal, parse_constant=str, object_pairs_hook=_object)
_FAILURES = (ValueError, ArithmeticError, RecursionError)


class Json(BuiltInReader):
    def accepts(self, head: bytes) -> bool:
        return bool(_OPENING.match(opening_of(head)))

    def read(self, path: Path, options: ReadOptions) -> Iterator[Record]:
        encoding = options.encoding or detect_encoding(path)
        with opened(path, encoding) as file:
            text = file.read(2 * LONGEST_LINE).lstrip("\ufeff").lstrip()
            if text.startswith("["):
                yield from (_record(number, item) for number, item in enumerate(_items(text, file), start=1))
                return
        yield from _json_lines(path, encoding)


def _items(text: str, file: IO[str]) -> Iterator[Any]:
    """Those of the array that `text` opens. At least a line's worth of the file is always at hand."""
    text, number = text[1:].lstrip(), 0
    mark, at = ("]", 1) if text.startswith("]") else (",", 0)
    while mark == ",":
        if len(text) - at < LONGEST_LINE and (more := file.read(2 * LONGEST_LINE)):
            text, at = (text[at:] + more).lstrip(), 0
        number += 1
        try:
            item, at = _DECODER.raw_decode(text, at)
        except _FAILURES as error:
            raise Refusal(
                f"Record {number:,} is not valid JSON, is cut off, or has over {LONGEST_LINE:,} characters: "
                f"{_cause(error)}."
            ) from None
        yield item
        after = _AFTER_ITEM.match(text, at)
        mark, at = (after[1], after.end()) if after else ("", at)
    if mark != "]":
        raise Refusal(f"The JSON is cut off, or lacks a comma, after record {number:,}.")
    if text[at:].strip() or file.read(LONGEST_LINE).strip():
        raise Refusal(f"The JSON goes on after the end of its array. {SHAPES}")


def _json_lines(path: Path, encoding: str) -> Iterator[Record]:
    is_first = True
    for line, text in enumerate(text_lines(path, encoding), start=1):
        if not text.strip():
            continue
        try:
            item = _DECODER.decode(text)
        except _FAILURES as error:
            if is_first:
                raise Refusal(f"The file is JSON, but line {line} is not a whole object. {SHAPES}") from None
            if not text.endswith(("\n", "\r")):
                raise Refusal(f"The file seems cut off: it stops in the middle of line {line}.") from None
            yield Record(line, fault=f"The line is not valid JSON ({_cause(error)}): {quote(text)}.")
        else:
            yield _record(line, item)
        is_first = False


def _record(line: int, item: Any) -> Record:
    if not isinstance(item, _Object):
        if line == 1:
            raise Refusal(f"The file is JSON, but its first record is not an object. {SHAPES}")
        return Record(line, fault="The record is not a JSON object.")
    if line == 1 and len(item) == 1 and isinstance(next(iter(item.values())), list):
        raise Refusal(f"The file is JSON, but its records are wrapped in the key {quote(next(iter(item)))}. {SHAPES}")
    return Record(line, item, fault=f"The record has the key {quote(item.twice)} twice." if item.twice else "")


def _cause(error: Exception) -> str:
    return error.msg if isinstance(error, json.JSONDecodeError) else "it is nested too deeply, or a number is too large"
