"""What calamine does not tell about a workbook's cells: errors, formulas without a result, and currency formats.

openpyxl can tell these too, but it needs two passes for it, and each takes over three times as long as this one.
"""

import io
from functools import cache
from pathlib import Path
from xml.etree import ElementTree
from xml.parsers import expat
from zipfile import ZipFile

from django.utils.translation import gettext as _

from batchjobs.kit.refusals import Refusal
from batchjobs.kit.text import number
from staging.readers.contract import Limits
from staging.readers.currencies import currency_in_format
from staging.readers.formats.grid import UNCALCULATED
from staging.readers.messages import quote, size_text

TRUE = ("1", "true")
Marks = dict[int, dict[int, str]]  # The keys are the line, and then the index of the column.


def check_span(sheet: str, cells: int, limits: Limits) -> None:
    if cells > limits.cells:
        raise Refusal(
            _(
                "Sheet {sheet} spans more than the limit of {limit} cells. "
                "Delete stray cells far from the table, or save it as CSV."
            ).format(sheet=quote(sheet), limit=number(limits.cells))
        )


class XlsMarks:
    def __init__(self, path: Path) -> None:
        import xlrd  # Only the process that unpacks an XLS file needs it.

        self._error = xlrd.XL_CELL_ERROR
        self._book = xlrd.open_workbook(str(path), io.StringIO(), on_demand=True, ignore_workbook_corruption=True)
        self.counts_from_1904 = self._book.datemode == 1

    def errors_and_currencies(self, name: str) -> tuple[Marks, Marks]:
        sheet = self._book.sheet_by_name(name)
        errors = {
            index + 1: {column: "#ERROR!" for column, sort in enumerate(sorts) if sort == self._error}
            for index, sorts in enumerate(map(sheet.row_types, range(sheet.nrows)))
            if self._error in sorts
        }
        return errors, {}


class XlsxMarks:
    def __init__(self, path: Path, limits: Limits) -> None:
        self._archive, self.limits = ZipFile(path), limits
        self._members = {name.lower().replace("\\", "/"): name for name in self._archive.namelist()}
        if "xl/workbook.xml" not in self._members:
            raise Refusal(
                _("The file is an archive or a document, not an XLSX workbook. Save the table as XLSX or CSV.")
            )
        if sum(member.file_size for member in self._archive.infolist()) > limits.unpacked_bytes:
            raise Refusal(
                _("The workbook unpacks to more than the limit of {limit}. Save it as CSV, or split it.").format(
                    limit=size_text(limits.unpacked_bytes)
                )
            )
        self._workbook = self._parsed("xl/workbook.xml")
        settings = {name: value for each in self._workbook for name, value in each.attrib.items()}
        self.counts_from_1904 = settings.get("date1904") in TRUE
        self.awaits_calculation = settings.get("fullCalcOnLoad") in TRUE
        self.currencies_by_style = self._currencies_by_style() if "xl/styles.xml" in self._members else {}

    def errors_and_currencies(self, name: str) -> tuple[Marks, Marks]:
        sheet = next(each for each in self._workbook.iterfind("{*}sheets/{*}sheet") if each.get("name") == name)
        relation = next(value for attribute, value in sheet.items() if attribute.endswith("}id"))
        targets = {each.get("Id"): each.attrib["Target"] for each in self._parsed("xl/_rels/workbook.xml.rels")}
        part = self._members["xl/" + targets[relation].lower().lstrip("/").removeprefix("xl/")]
        scan = _SheetScan(self, name)
        with self._archive.open(part) as xml:
            scan.parser.ParseFile(xml)
        return scan.errors, scan.currencies

    def _parsed(self, part: str) -> ElementTree.Element:
        return ElementTree.fromstring(self._archive.read(self._members[part]))

    def _currencies_by_style(self) -> dict[str, str]:
        styles = self._parsed("xl/styles.xml")
        by_format = {
            each.get("numFmtId"): currency_in_format(each.get("formatCode", ""))
            for each in styles.iterfind("{*}numFmts/{*}numFmt")
        }
        formats = (each.get("numFmtId") for each in styles.iterfind("{*}cellXfs/{*}xf"))
        return {str(style): code for style, number in enumerate(formats) if (code := by_format.get(number))}


class _SheetScan:
    def __init__(self, book: XlsxMarks, name: str) -> None:
        self.errors: Marks = {}
        self.currencies: Marks = {}
        self._book, self._name = book, name
        self._line = self._column = self._width = 0
        self._type = self._style = ""
        self.parser = expat.ParserCreate()
        self.parser.StartElementHandler = self._start

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition(":")[2]
        if tag == "c":
            self.parser.CharacterDataHandler = None
            self._type, self._style = attributes.get("t", ""), attributes.get("s", "")
            letters = attributes.get("r", "").rstrip("0123456789")
            self._column = _column_index(letters) if letters else self._column + 1
        elif tag in ("v", "is"):
            # Calamine allocates the whole rectangle around a sheet's cells, so one far cell could exhaust memory.
            self._width = max(self._width, self._column + 1)
            check_span(self._name, self._line * self._width, self._book.limits)
            if self._type == "e" or self._line in self.errors:
                self.parser.CharacterDataHandler = self._value
            if currency := self._book.currencies_by_style.get(self._style):
                self.currencies.setdefault(self._line, {})[self._column] = currency
        elif tag == "row":
            self._line, self._column = int(attributes.get("r", self._line + 1)), -1
        elif tag == "f" and self._type != "str":  # A formula whose result is text may rightly be empty.
            self.errors.setdefault(self._line, {})[self._column] = UNCALCULATED

    def _value(self, text: str) -> None:
        self.parser.CharacterDataHandler = None
        # A program that cannot calculate stores 0 for a formula, and asks Excel to calculate on opening.
        is_placeholder = self._book.awaits_calculation and text in ("0", "0.0")
        if self._type == "e":
            is_whole = text.endswith(("!", "?", "/A"))  # The parser may hand the text over in parts.
            self.errors.setdefault(self._line, {})[self._column] = text if is_whole else "#ERROR!"
        elif not is_placeholder:
            self.errors[self._line].pop(self._column, None)


@cache
def _column_index(letters: str) -> int:
    number = 0
    for letter in letters.upper():
        number = number * 26 + ord(letter) - ord("A") + 1
    return number - 1
