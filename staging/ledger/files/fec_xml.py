"""The XML form of the French FEC. Its lines get the column names of the flat form, and are then read like that."""

import re
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

from staging.api import Reader

_COPIED = ("EcritureNum", "EcritureDate", "EcritureLib", "PieceRef")
_SIDE_BY_SENS = {"D": "Debit", "+1": "Debit", "C": "Credit", "-1": "Credit"}


class FecXml(Reader):
    def accepts(self, head: bytes) -> bool:
        return bool(re.search(rb"<comptabilite[\s>]", head)) and head.lstrip(b"\xef\xbb\xbf \r\n").startswith(b"<")

    def records(self, path: Path) -> Iterator[dict[str, Any]]:
        # The import is here because most processes never read a file.
        from defusedxml import ElementTree

        journal = ""
        for _, element in ElementTree.iterparse(path, forbid_dtd=True):
            if element.tag == "JournalCode":
                journal = element.text or ""
            elif element.tag == "ecriture":
                entry = {"JournalCode": journal, **{name: element.findtext(name) for name in _COPIED}}
                for line in element.iterfind("ligne"):
                    yield entry | {"CompteNum": line.findtext("CompteNum"), **_sides(line)}
                element.clear()


def _sides(line: Element) -> dict[str, Decimal | None]:
    """A line has a Debit, a Credit, or a Montant with its Sens."""
    texts = {side: line.findtext(side) for side in ("Debit", "Credit")}
    if side := _SIDE_BY_SENS.get(line.findtext("Sens", "").strip().upper()):
        texts[side] = line.findtext("Montant")
    return {side: Decimal(text) if text else None for side, text in texts.items()}
