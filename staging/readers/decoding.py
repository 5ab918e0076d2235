"""A text file as blocks of whole lines."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import IO

from batchjobs.kit.refusals import Refusal

from .grid import LONGEST_LINE

BLOCK = 64 * 1024
# Latin-1 reads any bytes. It comes last, so that what the others cannot read is refused and not guessed at.
ENCODINGS = ["utf-8", "windows-1252", "latin-1"]
NOT_TEXT = (
    "The file is not a workbook, nor text in UTF-8, UTF-16 or Windows-1252. "
    "Save it as CSV or XLSX, or name its encoding with --encoding."
)


def detect_encoding(path: Path) -> str:
    from bs4 import UnicodeDammit  # slow to import, and most processes read no file

    encoding = UnicodeDammit(_sample(path), user_encodings=ENCODINGS).original_encoding
    if encoding in (None, "latin-1"):
        raise Refusal(NOT_TEXT)
    return str(encoding)


def _sample(path: Path) -> bytes:
    """The first block that is more than ASCII, since the only £ may be on the last line of a huge file."""
    with path.open("rb") as file:
        block = next((block for block in iter(lambda: file.read(BLOCK), b"") if not block.isascii()), b"ASCII")
        while not block[-1:].isascii() and len(block) < 2 * BLOCK and (rest_of_character := file.read(2)):
            block += rest_of_character
        return block


def text_blocks(path: Path, encoding: str) -> Iterator[str]:
    with opened(path, encoding) as file:
        while block := file.read(BLOCK):
            rest_of_line = file.readline(LONGEST_LINE)
            if len(rest_of_line) == LONGEST_LINE:
                raise Refusal(f"The file has a line of over {LONGEST_LINE:,} characters, so it is not a table.")
            if rest_of_line.endswith("\r"):  # which may be the start of CR CR LF, as some programs end their lines
                rest_of_line += file.readline(LONGEST_LINE)
            # Files joined end to end keep their byte-order marks, and DOS programs end a file with Ctrl-Z.
            yield (block + rest_of_line).replace("\r\r\n", "\r\n").replace("\ufeff", "").removesuffix("\x1a")


def text_lines(path: Path, encoding: str) -> Iterator[str]:
    return chain.from_iterable(io.StringIO(block, newline="") for block in text_blocks(path, encoding))


@contextmanager
def opened(path: Path, encoding: str) -> Iterator[IO[str]]:
    try:
        with path.open(encoding=encoding, newline="") as file:
            yield file
    except LookupError:
        raise Refusal(f'The encoding "{encoding}" is not a known encoding. Examples: utf-8, cp1250.') from None
    except UnicodeError:
        raise Refusal(
            f"The file is not all {encoding.replace('_', '-')} text: it is cut off, or in another encoding. "
            "Export it again, or name its encoding with --encoding."
        ) from None


def opening_of(head: bytes) -> str:
    """The ASCII at the start of a file in any encoding, which is enough to tell its format."""
    return head.replace(b"\0", b"").decode("ascii", "ignore").lstrip()
