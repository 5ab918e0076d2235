"""JSON, as an array of objects, and JSON Lines. Both are streamed."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import IO, Any

from django.utils.translation import gettext as _

from batchjobs.kit.refusals import Refusal
from batchjobs.kit.text import number
from staging.readers.contract import ReadOptions
from staging.readers.formats.decoding import BLOCK, marked_encoding, opened, opening_of, text_lines
from staging.readers.formats.grid import LONGEST_LINE
from staging.readers.formats.records import BuiltInReader, Record
from staging.readers.formats.sniffing import head_of
from staging.readers.messages import quote

_OPENING = re.compile(r'\[\s*([{\]]|\[\s*["\d]|$)|\{\s*["}]')
# Only the group matches half a surrogate pair. The other two branches step over a backslash and over a whole pair.
_LONE_SURROGATE = re.compile(r"\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)", re.IGNORECASE)
_FAILURES = (ValueError, ArithmeticError, RecursionError)


class _Object(dict[str, Any]):
    repeated_key = ""  # A plain dict would silently keep the last of two values.

    def __init__(self, pairs: Any = ()) -> None:
        for key, value in pairs:
            self[key] = value

    def __setitem__(self, key: str, value: Any) -> None:
        if key in self:
            self.repeated_key = key
        super().__setitem__(key, value)


_DECODER = json.JSONDecoder(parse_float=Decimal, parse_int=Decimal, parse_constant=str, object_pairs_hook=_Object)


class Json(BuiltInReader):
    def accepts(self, head: bytes) -> bool:
        return bool(_OPENING.match(opening_of(head)))

    def read(self, path: Path, options: ReadOptions) -> Iterator[Record]:
        if opening_of(head_of(path)).startswith("["):
            with opened(path, options.encoding or marked_encoding(path) or "utf-8") as file:
                yield from _array(file)
        else:
            yield from _json_lines(path, options.encoding)


def _array(file: IO[str]) -> Iterator[Record]:
    import ijson  # Most processes never read JSON files.

    items = ijson.sendable_list()
    parser = ijson.items_coro(items, "item", map_type=_Object)
    done = pending_characters = 0
    while True:
        text = file.read(BLOCK).removeprefix("\ufeff")
        while "\\" in text[-12:] and len(text) < LONGEST_LINE and (rest_of_escape := file.read(12)):
            text += rest_of_escape
        # ijson would turn half a surrogate pair into a question mark. As a NUL it puts its row in Error.
        text = _LONE_SURROGATE.sub(lambda found: r"\u0000" if found[1] else found[0], text)
        try:
            parser.send(text.encode()) if text else parser.close()
        except (*_FAILURES, ijson.JSONError) as error:
            raise _wrong_shape(
                _("The JSON is cut off or not valid after record {record}: {error}.").format(
                    record=number(done + len(items)), error=_cause(error)
                )
            ) from None
        pending_characters = 0 if items else pending_characters + len(text)
        if pending_characters > LONGEST_LINE:
            raise Refusal(
                _("Record {record} has more than the limit of {limit} characters.").format(
                    record=number(done + 1), limit=number(LONGEST_LINE)
                )
            )
        yield from (_record(place, item) for place, item in enumerate(items, start=done + 1))
        done += len(items)
        items.clear()
        if not text:
            return


def _json_lines(path: Path, encoding: str) -> Iterator[Record]:
    is_first = True
    for line, text in enumerate(text_lines(path, encoding), start=1):
        if not text.strip():
            continue
        try:
            item = _DECODER.decode(text)
        except _FAILURES as error:
            if is_first:
                raise _wrong_shape(
                    _("The file is JSON, but line {line} is not a whole object.").format(line=line)
                ) from None
            if not text.endswith(("\n", "\r")):
                raise Refusal(
                    _("The file seems cut off: it stops in the middle of line {line}.").format(line=line)
                ) from None
            yield Record(
                line,
                fault=_("The line is not valid JSON ({error}): {text}.").format(error=_cause(error), text=quote(text)),
            )
        else:
            yield _record(line, item)
        is_first = False


def _record(line: int, item: Any) -> Record:
    if not isinstance(item, _Object):
        if line == 1:
            raise _wrong_shape(_("The file is JSON, but its first record is not an object."))
        return Record(line, fault=_("The record is not a JSON object."))
    if line == 1 and len(item) == 1 and isinstance(next(iter(item.values())), list):
        raise _wrong_shape(
            _("The file is JSON, but its records are wrapped in the key {key}.").format(key=quote(next(iter(item))))
        )
    fault = _("The record has the key {key} twice.").format(key=quote(item.repeated_key)) if item.repeated_key else ""
    return Record(line, item, fault=fault)


def _wrong_shape(fault: str) -> Refusal:
    return Refusal(" ".join([fault, _("It must be an array of objects, or have one object on each line.")]))


def _cause(error: Exception) -> str:
    if isinstance(error, ArithmeticError | RecursionError):
        # Translators: This follows a colon, and "it" is the JSON.
        return _("it is nested too deeply, or a number is too large")
    return error.msg if isinstance(error, json.JSONDecodeError) else str(error).partition("\n")[0].rstrip(".")
