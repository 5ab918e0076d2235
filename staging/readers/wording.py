"""How totals and notes are worded."""

import re

_TOTAL = r"(?:(?:sub-?)?(?:totals?|totaal|totale)|sum|suma|soma|(?:gesamt|zwischen|end)?summe|gesamt(?:betrag)?|totaux)"
_TOTAL_STEMS = ("tota", "sum", "soma", "gesamt")
_BEFORE_TOTAL = r"(?:grand|sub|sous|overall|report|page|monthly|invoice|document)"
_GENERAL = r"général|generale?|geral|generaal"
_AFTER_TOTAL = rf"(?:amount|value|due|paid|spend|invoices|payments|{_GENERAL}|eur|gbp|usd|\d+|(?:for|of)\b.*)"
_TOTAL_LABEL = re.compile(rf"\W*(?:{_BEFORE_TOTAL}\W+)?{_TOTAL}(?:\W+{_AFTER_TOTAL})*\W*", re.IGNORECASE)
TOTAL_WORD = re.compile(rf"(?<!\w\.)\b{_TOTAL}\b(?!\.\w)", re.IGNORECASE)  # and not SUM.ELEC.NORTE
ENDS_IN_TOTAL = re.compile(rf"\b{_TOTAL}\W*$", re.IGNORECASE)
NOTE_OPENING = re.compile(
    "|".join(
        [
            r"[*†]+ ?\w+ ",  # a footnote's mark
            r"# ",
            r"(?:notes?|source|n\.?b\.?)\W*(?::|$)",
            r"end of ",
            r"page \d",
            r"\d+ (?:rows|records|lines)\b",
            r".*:$",  # a heading
            r"(?:generated|printed|exported|created|prepared|approved|checked) (?:on|by|at|from)\b",
        ]
    ),
    re.IGNORECASE,
)
SENTENCE = re.compile(r": |^(?:\S+ ){6}")  # a label with its text, or seven words
CODE = re.compile(r"\S*\d\S*")  # one word with a digit


def is_total_label(cell: str) -> bool:
    """Such as "Total" or "Grand total for May", but not "Total Gas"."""
    return len(cell) < 100 and bool(_TOTAL_LABEL.fullmatch(cell))


def may_say_total(text: str) -> bool:
    """Many times quicker than TOTAL_WORD."""
    return any(map(text.lower().__contains__, _TOTAL_STEMS))
