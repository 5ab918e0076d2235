"""A text file as blocks of whole lines."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import IO

from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from batchjobs.kit.refusals import Refusal
from batchjobs.kit.text import number
from staging.readers.formats.grid import LONGEST_LINE

BLOCK = 64 * 1024
ENCODINGS = ["utf-8", "windows-1252"]
NOT_TEXT = gettext_lazy(
    "The file is not a workbook, nor text in UTF-8, UTF-16 or Windows-1252. "
    "Save it as CSV or XLSX, or name its encoding with --encoding."
)


def marked_encoding(path: Path) -> str | None:
    """The encoding that the file's byte-order mark states."""
    from bs4.dammit import EncodingDetector  # bs4 is slow to import, and most processes read no file.

    with path.open("rb") as file:
        return EncodingDetector.strip_byte_order_mark(file.read(4))[1]


def text_blocks(path: Path, encoding: str) -> Iterator[str]:
    stated = encoding or marked_encoding(path)
    # Latin-1 keeps every byte as it is, so Python can find the ends of the lines before they are decoded.
    with opened(path, stated or "latin-1") as file:
        while block := file.read(BLOCK):
            rest_of_line = file.readline(LONGEST_LINE)
            if len(rest_of_line) == LONGEST_LINE:
                raise Refusal(
                    _("The file has a line of over {limit} characters, so it is not a table.").format(
                        limit=number(LONGEST_LINE)
                    )
                )
            if rest_of_line.endswith("\r"):  # Some programs end their lines with CR CR LF.
                rest_of_line += file.readline(LONGEST_LINE)
            text = block + rest_of_line if stated else _decoded((block + rest_of_line).encode("latin-1"))
            # Files joined end to end keep their byte-order marks, and DOS programs end a file with Ctrl-Z.
            yield text.replace("\r\r\n", "\r\n").replace("\ufeff", "").removesuffix("\x1a")


def _decoded(lines: bytes) -> str:
    from bs4 import UnicodeDammit

    result = UnicodeDammit(lines, ENCODINGS)
    if result.original_encoding not in ENCODINGS or result.contains_replacement_characters:
        raise Refusal(str(NOT_TEXT))
    return str(result.unicode_markup)


def text_lines(path: Path, encoding: str) -> Iterator[str]:
    return chain.from_iterable(io.StringIO(block, newline="") for block in text_blocks(path, encoding))


@contextmanager
def opened(path: Path, encoding: str) -> Iterator[IO[str]]:
    try:
        with path.open(encoding=encoding, newline="") as file:
            yield file
    except LookupError:
        raise Refusal(
            _('The encoding "{encoding}" is not a known encoding. Examples: utf-8, cp1250.').format(encoding=encoding)
        ) from None
    except UnicodeError:
        raise Refusal(
            _(
                "The file is not all {encoding} text: it is cut off, or in another encoding. "
                "Export it again, or name its encoding with --encoding."
            ).format(encoding=encoding.replace("_", "-"))
        ) from None


def opening_of(head: bytes) -> str:
    """Return the ASCII characters at the start of a file in any encoding. They are enough to tell its format."""
    return head.replace(b"\0", b"").decode("ascii", "ignore").lstrip()
