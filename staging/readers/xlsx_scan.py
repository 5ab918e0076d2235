"""What calamine does not tell about an XLSX sheet: its size before it is loaded, errors, and currency formats."""

import re
from functools import cache
from pathlib import Path
from xml.etree import ElementTree
from xml.parsers import expat
from zipfile import ZipFile

from batchjobs.kit.refusals import Refusal

from .contract import Limits
from .currencies import currency_named
from .messages import quote, size_text

UNCALCULATED = "#UNCALCULATED!"
CURRENCY_IN_FORMAT = re.compile(r"(?<!_)[£€₹]|(?<=\[\$)[A-Z]{3}\b")


def too_many_cells(sheet: str, limits: Limits) -> Refusal:
    return Refusal(
        f"Sheet {quote(sheet)} spans more than the limit of {limits.cells:,} cells. "
        "Delete stray cells far from the table, or save it as CSV."
    )


def sheet_parts(path: Path, limits: Limits) -> dict[str, str]:
    """The archive member of each sheet, by the sheet's name."""
    with ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > limits.unpacked_bytes:
            raise Refusal(
                f"The workbook unpacks to more than the limit of {size_text(limits.unpacked_bytes)}. "
                "Save it as CSV, or split it."
            )
        members = {name.lower().replace("\\", "/"): name for name in archive.namelist()}
        if "xl/workbook.xml" not in members:
            raise Refusal("The file is an archive or a document, not an XLSX workbook. Save the table as XLSX or CSV.")
        relations = ElementTree.fromstring(archive.read(members["xl/_rels/workbook.xml.rels"]))
        workbook = ElementTree.fromstring(archive.read(members["xl/workbook.xml"]))
    targets = {each.attrib["Id"]: each.attrib["Target"].lower().lstrip("/").removeprefix("xl/") for each in relations}
    return {
        sheet.attrib["name"]: members["xl/" + targets[value]]
        for sheet in workbook.iterfind("{*}sheets/{*}sheet")
        for attribute, value in sheet.attrib.items()
        if attribute.endswith("}id") and value
    }


def _currencies_by_style(archive: ZipFile) -> dict[str, str]:
    if "xl/styles.xml" not in archive.namelist():
        return {}
    styles = ElementTree.fromstring(archive.read("xl/styles.xml"))
    by_format = {
        each.get("numFmtId"): currency_named(sign[0])
        for each in styles.iterfind("{*}numFmts/{*}numFmt")
        if (sign := CURRENCY_IN_FORMAT.search(each.get("formatCode", "")))
    }
    formats = (each.get("numFmtId") for each in styles.iterfind("{*}cellXfs/{*}xf"))
    return {str(style): code for style, number in enumerate(formats) if (code := by_format.get(number))}


class SheetScan:
    """Calamine allocates the whole rectangle around a sheet's cells, so one far cell could exhaust memory."""

    def __init__(self, path: Path, part: str, name: str, limits: Limits) -> None:
        self.errors: dict[int, dict[int, str]] = {}  # by line, then by column index
        self.first_hidden_line: int | None = None
        self.currency_formats: dict[int, set[str]] = {}  # by column index
        self._name = name
        self._limits = limits
        self._line = self._column = self._height = self._width = 0
        self._type = self._style = ""
        self._hidden = False
        self._parser = expat.ParserCreate()
        self._parser.StartElementHandler = self._start
        with ZipFile(path) as archive, archive.open(part) as xml:
            self._currencies = _currencies_by_style(archive)
            self._parser.ParseFile(xml)

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition(":")[2]
        if tag == "c":
            self._parser.CharacterDataHandler = None
            self._type, self._style = attributes.get("t", ""), attributes.get("s", "")
            if reference := attributes.get("r"):
                letters = reference.rstrip("0123456789")
                self._line, self._column = int(reference[len(letters) :]), _column_index(letters)
            else:
                self._column += 1
        elif tag in ("v", "is"):
            self._extend()
            if self._style in self._currencies and self._type in ("", "n"):
                self.currency_formats.setdefault(self._column, set()).add(self._currencies[self._style])
            if self._type == "e" or self._line in self.errors:
                self._parser.CharacterDataHandler = self._value
        elif tag == "row":
            self._line, self._column = int(attributes.get("r", self._line + 1)), -1
            self._hidden = attributes.get("hidden") in ("1", "true")
        elif tag == "f" and self._type != "str":  # a formula whose result is text may rightly be empty
            self._extend()
            self.errors.setdefault(self._line, {})[self._column] = UNCALCULATED

    def _value(self, text: str) -> None:
        self._parser.CharacterDataHandler = None
        errors = self.errors.setdefault(self._line, {})
        if self._type == "e":
            errors[self._column] = text if text.endswith(("!", "?", "/A")) else "#ERROR!"  # text may come in parts
        else:
            errors.pop(self._column, None)
        if not errors:
            del self.errors[self._line]

    def _extend(self) -> None:
        if self._line > self._height or self._column >= self._width:
            self._height, self._width = max(self._height, self._line), max(self._width, self._column + 1)
            if self._height * self._width > self._limits.cells:
                raise too_many_cells(self._name, self._limits)
            if self._hidden and self.first_hidden_line is None:
                self.first_hidden_line = self._line


@cache
def _column_index(letters: str) -> int:
    number = 0
    for letter in letters.upper():
        number = number * 26 + ord(letter) - ord("A") + 1
    return number - 1
