"""Text in which each field has its own places on the line."""

import re
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from pathlib import Path

from django.utils.translation import gettext as _
from django.utils.translation import pgettext_lazy

from staging.readers.contract import ReadOptions, Skipped
from staging.readers.formats.decoding import text_lines
from staging.readers.formats.delimited import DELIMITERS
from staging.readers.formats.json_files import Json
from staging.readers.formats.records import BuiltInReader, Record
from staging.readers.formats.sniffing import is_pdf, is_xml
from staging.readers.formats.workbook import is_workbook
from staging.readers.messages import line_text

_IMPLIED = re.compile(r"([-+]?) *([0-9]+)|([0-9]+) *([-+])")
_RIGHT_ALIGNED_NUMBER = re.compile(r"[ 0+-][ 0-9.,+-]*[0-9.,]")


class FixedWidth(BuiltInReader):
    """`columns` gives each field's first and last place, from 1, as the layouts of such files do."""

    def __init__(
        self,
        columns: Mapping[str, tuple[int, int]],
        *,
        decimals: Mapping[str, int] | None = None,
        skip: Sequence[str] = (),
        length: int | None = None,
        encoding: str = "",
    ) -> None:
        self._columns, self._decimals, self._encoding = dict(columns), dict(decimals or {}), encoding
        self._skip = (skip,) if isinstance(skip, str) else tuple(skip)
        self._length = length or max(last for _first, last in columns.values())
        if not all(1 <= first <= last <= self._length for first, last in columns.values()):
            raise ValueError("Each column needs a first and a last place, counted from 1 and within the line.")
        if unknown := self._decimals.keys() - columns.keys():
            raise ValueError(f"decimals names {', '.join(sorted(unknown))}, which is not among the columns.")

    def accepts(self, head: bytes) -> bool:
        """Accept only text in none of the usual formats, so that the kind still reads those and its own exports."""
        if is_workbook(head) or is_pdf(head) or is_xml(head) or Json().accepts(head):
            return False
        cells = max(len(self._columns) - 1, 1)
        lines = head.replace(b"\0", b"").splitlines()
        delimited = (sum(line.count(mark.encode()) >= cells for line in lines) for mark in DELIMITERS)
        return max(delimited) * 2 < len(lines)

    def read(self, path: Path, options: ReadOptions) -> Iterator[Record]:
        texts = text_lines(path, options.encoding or self._encoding)
        for line, text in enumerate((text.rstrip("\r\n") for text in texts), start=1):
            if self._skip and text.startswith(self._skip):
                yield Record(
                    line,
                    skipped=Skipped(
                        line, pgettext_lazy("why a line is skipped", "header or trailer"), line_text([text])
                    ),
                )
            elif text.strip():
                values = {
                    name: self._value(name, text[first - 1 : last]) for name, (first, last) in self._columns.items()
                }
                yield Record(line, values, fault=self._fault(text))

    def _value(self, name: str, cell: str) -> object:
        if name in self._decimals and (found := _IMPLIED.fullmatch(cell.strip())):
            return Decimal(f"{found[1] or found[4] or ''}{found[2] or found[3]}E-{self._decimals[name]}")
        return cell.strip()

    def _fault(self, text: str) -> str:
        """Say why the line's length is wrong, or return "". Trailing blanks may be missing, but no part of a number."""
        is_cut = any(
            first <= len(text) < last and (name in self._decimals or _RIGHT_ALIGNED_NUMBER.fullmatch(text[first - 1 :]))
            for name, (first, last) in self._columns.items()
        )
        if is_cut or len(text.rstrip()) > self._length:
            return _(
                "The line has {count} characters where {expected} are expected, so its values may be out of place: "
                '"{text}".'
            ).format(count=len(text), expected=self._length, text=line_text([text]))
        return ""
