"""What calamine does not tell about an XLSX workbook: its size before it is loaded, its settings and its formats."""

from pathlib import Path
from xml.etree import ElementTree
from xml.parsers import expat
from zipfile import ZipFile

from batchjobs.kit.refusals import Refusal

from .contract import Limits
from .currencies import currency_in_format
from .messages import quote, size_text

TRUE = ("1", "true")
SHORT_TEXT = 100  # a sheet full of these still fits in memory


def too_many_cells(sheet: str, limits: Limits) -> Refusal:
    return Refusal(
        f"Sheet {quote(sheet)} spans more than the limit of {limits.cells:,} cells. "
        "Delete stray cells far from the table, or save it as CSV."
    )


def too_much_text(limits: Limits) -> Refusal:
    return Refusal(f"The workbook's cells hold more than the limit of {limits.characters:,} characters. Split it.")


class BookScan:
    def __init__(self, path: Path, limits: Limits) -> None:
        self.archive, self._limits = ZipFile(path), limits
        self._members = {name.lower().replace("\\", "/"): name for name in self.archive.namelist()}
        if "xl/workbook.xml" not in self._members:
            raise Refusal("The file is an archive or a document, not an XLSX workbook. Save the table as XLSX or CSV.")
        if sum(member.file_size for member in self.archive.infolist()) > limits.unpacked_bytes:
            raise Refusal(
                f"The workbook unpacks to more than the limit of {size_text(limits.unpacked_bytes)}. "
                "Save it as CSV, or split it."
            )
        workbook = self._parsed("xl/workbook.xml")
        settings = {name: value for each in workbook for name, value in each.attrib.items()}
        self.counts_from_1904 = settings.get("date1904") in TRUE
        self.awaits_calculation = settings.get("fullCalcOnLoad") in TRUE
        self.calculates_by_hand = settings.get("calcMode") == "manual"
        self.parts = self._sheet_parts(workbook)
        self.currencies = self._currencies_by_style() if "xl/styles.xml" in self._members else {}
        self.long_texts = self._long_texts() if "xl/sharedstrings.xml" in self._members else {}

    def _parsed(self, part: str) -> ElementTree.Element:
        if self.archive.getinfo(self._members[part]).file_size > self._limits.part_bytes:
            raise Refusal(
                f"The workbook's part {part} is over the limit of {size_text(self._limits.part_bytes)}. "
                "Copy the table into a new workbook, or save it as CSV."
            )
        return ElementTree.fromstring(self.archive.read(self._members[part]))

    def _sheet_parts(self, workbook: ElementTree.Element) -> dict[str, str]:
        """The archive's member for each sheet, by the sheet's name."""
        targets = {
            each.attrib["Id"]: each.attrib["Target"].lower().lstrip("/").removeprefix("xl/")
            for each in self._parsed("xl/_rels/workbook.xml.rels")
        }
        return {
            sheet.attrib["name"]: self._members["xl/" + targets[value]]
            for sheet in workbook.iterfind("{*}sheets/{*}sheet")
            for attribute, value in sheet.attrib.items()
            if attribute.endswith("}id") and value
        }

    def _currencies_by_style(self) -> dict[str, str]:
        styles = self._parsed("xl/styles.xml")
        by_format = {
            each.get("numFmtId"): currency_in_format(each.get("formatCode", ""))
            for each in styles.iterfind("{*}numFmts/{*}numFmt")
        }
        formats = (each.get("numFmtId") for each in styles.iterfind("{*}cellXfs/{*}xf"))
        return {str(style): code for style, number in enumerate(formats) if (code := by_format.get(number))}

    def _long_texts(self) -> dict[str, int]:
        """The lengths of the shared texts, by their numbers. Calamine copies one for each cell that has it."""
        lengths: list[int] = []

        def start(tag: str, attributes: dict[str, str]) -> None:
            if tag.rpartition(":")[2] == "si":
                lengths.append(0)

        def text(part: str) -> None:
            if lengths:
                lengths[-1] += len(part)

        parser = expat.ParserCreate()
        parser.StartElementHandler, parser.CharacterDataHandler = start, text
        with self.archive.open(self._members["xl/sharedstrings.xml"]) as xml:
            parser.ParseFile(xml)
        return {str(number): length for number, length in enumerate(lengths) if length > SHORT_TEXT}
