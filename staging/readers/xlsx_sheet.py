"""What calamine does not tell about an XLSX sheet: its size before it is loaded, errors, and currency formats."""

from collections import defaultdict
from functools import cache
from xml.parsers import expat

from .contract import Limits
from .grid import UNCALCULATED
from .xlsx_book import TRUE, BookScan, too_many_cells, too_much_text


class SheetScan:
    """Calamine allocates the whole rectangle around a sheet's cells, so one far cell could exhaust memory."""

    def __init__(self, book: BookScan, name: str, limits: Limits) -> None:
        self.errors: dict[int, dict[int, str]] = {}  # by line, then by column index
        self.currencies: dict[int, dict[int, str]] = defaultdict(dict)  # by column index, then by line
        self.hidden_lines: list[int] = []
        self.has_formulas = False
        self._book, self._name, self._limits = book, name, limits
        self._line = self._column = self._height = self._width = self._characters = 0
        self._type = self._style = ""
        self._hidden = False
        self._parser = expat.ParserCreate()
        self._parser.StartElementHandler = self._start
        with book.archive.open(book.parts[name]) as xml:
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
            if self._type == "e" or self._line in self.errors or (self._type == "s" and self._book.long_texts):
                self._parser.CharacterDataHandler = self._value
            if self._style in self._book.currencies and self._type in ("", "n"):
                self.currencies[self._column][self._line] = self._book.currencies[self._style]
        elif tag == "row":
            self._line, self._column = int(attributes.get("r", self._line + 1)), -1
            self._hidden = attributes.get("hidden") in TRUE
        elif tag == "f":
            self.has_formulas = True
            if self._type != "str":  # a formula whose result is text may rightly be empty
                self._extend()
                self.errors.setdefault(self._line, {})[self._column] = UNCALCULATED

    def _value(self, text: str) -> None:
        self._parser.CharacterDataHandler = None
        if self._type == "s":
            self._characters += self._book.long_texts.get(text, 0)
            if self._characters > self._limits.characters:
                raise too_much_text(self._limits)
        # A program that cannot calculate stores 0 for a formula, and asks Excel to calculate on opening.
        is_placeholder = self._book.awaits_calculation and text in ("0", "0.0")
        if self._type == "e":
            error = text if text.endswith(("!", "?", "/A")) else "#ERROR!"  # text may come in parts
            self.errors.setdefault(self._line, {})[self._column] = error
        elif self._line in self.errors and not is_placeholder:
            self.errors[self._line].pop(self._column, None)
            if not self.errors[self._line]:
                del self.errors[self._line]

    def _extend(self) -> None:
        if self._line > self._height or self._column >= self._width:
            self._height, self._width = max(self._height, self._line), max(self._width, self._column + 1)
            if self._height * self._width > self._limits.cells:
                raise too_many_cells(self._name, self._limits)
            if self._hidden:
                self.hidden_lines.append(self._line)
                self._hidden = False


@cache
def _column_index(letters: str) -> int:
    number = 0
    for letter in letters.upper():
        number = number * 26 + ord(letter) - ord("A") + 1
    return number - 1
