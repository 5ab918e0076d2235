"""Dates as people write them."""

import re
from datetime import date, datetime, time, timedelta
from functools import lru_cache

ORDERS = ("dmy", "mdy")

# The names are in English, German, French, Spanish, Italian, Dutch and Portuguese. The start of a name counts too, if
# it fits only one month.
MONTH_NAMES = (
    "january januar jänner janvier enero gennaio januari janeiro",
    "february februar février fevrier febrero febbraio februari fevereiro",
    "march märz maerz mrz mars marzo maart mrt março marco",
    "april avril abril aprile",
    "may mai mayo maggio mei maio",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august août aout agosto augustus",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember décembre decembre diciembre dicembre dezembro",
)
SERIAL_EPOCH = datetime.combine(date(1899, 12, 30), time())
EPOCH_1904 = datetime.combine(date(1904, 1, 1), time())  # of workbooks from older Macs
SERIALS = range(25_569, 73_051)  # 1970 to 2099; other numbers are more likely a mistake than a date

YEAR = r"(?P<year>\d{4}|\d\d)"
DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|er)?"
NAME = r"(?P<name>[^\W\d_]{3,10})"
GAP = r"[-/., ]{0,2}"
YEAR_LAST = re.compile(rf"(?P<first>\d\d?)(?P<gap>[-/. ]|\. )(?P<second>\d\d?)(?P=gap){YEAR}")
UNAMBIGUOUS = [
    re.compile(r"(?P<year>\d{4})(?P<gap>[-/. ])(?P<month>\d\d?)(?P=gap)(?P<day>\d\d?)"),
    re.compile(r"(?P<year>(?:19|20)\d\d)(?P<month>\d\d)(?P<day>\d\d)"),
    re.compile(rf"{DAY}{GAP}(?:of |de )?{NAME}{GAP}(?:de )?{YEAR}"),
    re.compile(rf"{NAME}{GAP}{DAY}[-/., ]{{1,2}}{YEAR}"),
    re.compile(rf"(?P<year>\d{{4}}){GAP}{NAME}{GAP}{DAY}"),
]
WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[., ]+")
SERIAL = re.compile(r"(\d{5})(?:[.,](\d+))?")
TIME = re.compile(
    r"(?:t|,? )(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r" ?(?:(?P<half>[ap])\.?m\.?)? ?(?P<zone>z|utc|gmt|[-+]\d\d(?::?\d\d)?)?$"
)


def split_time(cell: str) -> tuple[str, re.Match[str] | None]:
    text = " ".join(cell.lower().replace("–", "-").split()).removeprefix("'")
    clock = TIME.search(text) if ":" in text else None
    return (text[: clock.start()] if clock else text), clock


def parse_datetime(cell: str, order: str, epoch: datetime = SERIAL_EPOCH) -> datetime | None:
    """The moment as written: naive unless the cell gives a zone."""
    if len(cell) > 100:
        return None
    text, clock = split_time(cell)
    try:
        if clock is None and (serial := SERIAL.fullmatch(text)) and int(serial[1]) in SERIALS:
            seconds = min(round(float(f"0.{serial[2] or 0}") * 86_400), 86_399)
            return epoch + timedelta(days=int(serial[1]), seconds=seconds)
        day = parse_day(text, order)
        return datetime.combine(day, _time(clock) if clock else time()) if day else None
    except ValueError:
        return None


def is_date(cell: str) -> bool:
    return any(parse_datetime(cell, order) for order in ORDERS)


def lacks_year(cell: str) -> bool:
    """Whether the cell is a date without a year, such as 14/03, 14 Mar or 1403."""
    text = cell.strip().rstrip(".")
    if text.isdecimal():
        return len(text) in (3, 4) and is_date(f"{text[:-2]}/{text[-2:]}/2024")
    return not is_date(text) and any(is_date(f"{text}{gap}2024") for gap in "/.- ")


@lru_cache(maxsize=20_000)
def parse_day(text: str, order: str) -> date | None:
    text = WEEKDAY.sub("", text)
    if found := YEAR_LAST.fullmatch(text):
        first, second = int(found["first"]), int(found["second"])
        day, month = (first, second) if order == "dmy" else (second, first)
    elif found := next(filter(None, (pattern.fullmatch(text) for pattern in UNAMBIGUOUS)), None):
        day, month = (
            int(found["day"]),
            month_named(found["name"]) if "name" in found.groupdict() else int(found["month"]),
        )
    else:
        return None
    year = int(found["year"])
    if len(found["year"]) == 2:
        year += 2000 if year < 69 else 1900
    try:
        # A date in 1900 is a small number that a spreadsheet has formatted as a date.
        return date(year, month, day) if year > 1900 else None
    except ValueError:
        return None


def month_named(name: str) -> int:
    """The number of the one month whose name starts with `name`, or 0 if none or several do."""
    months = [number for number, names in enumerate(MONTH_NAMES, start=1) if f" {name}" in f" {names}"]
    return months[0] if len(months) == 1 else 0


def _time(clock: re.Match[str]) -> time:
    hour = int(clock["hour"])
    if clock["half"] and hour <= 12:
        hour = hour % 12 + (12 if clock["half"] == "p" else 0)
    zone = "Z" if clock["zone"] in ("z", "utc", "gmt") else clock["zone"] or ""
    return time.fromisoformat(f"{hour:02}:{clock['minute']}:{clock['second'] or '00'}{zone}")
