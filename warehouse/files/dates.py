"""Reads the times that exports carry, without guessing between day and month."""

import re
from datetime import UTC, datetime, timedelta, tzinfo

from dateutil import parser

_NUMBER = re.compile(r"\d+(\.\d+)?")
_YEAR_FIRST = re.compile(r"\d{4}\D")
_EXCEL_STYLE = re.compile(r"(\d{4})[/-](\d\d?)[/-](\d\d?) +(\d\d?):(\d\d):?(\d\d)?")
_CHINESE = str.maketrans({"年": "-", "月": "-", "日": " "})
_EXCEL_EPOCH = datetime(1899, 12, 30)
_FILLERS = datetime(2000, 1, 1), datetime(2004, 3, 3)


def readings(text: str, zone: tzinfo) -> tuple[datetime | None, datetime | None]:
    """The time in UTC if days come before months, and if they come after. None where it cannot be read that way."""
    try:
        first, second = _parse(text if text.isascii() else text.translate(_CHINESE).strip())
        return first and _in_utc(first, zone), second and _in_utc(second, zone)
    except (ValueError, ArithmeticError, OSError):
        return None, None


def _in_utc(time: datetime, zone: tzinfo) -> datetime:
    return (time if time.tzinfo else time.replace(tzinfo=zone)).astimezone(UTC)


def _parse(text: str) -> tuple[datetime | None, datetime | None]:
    if _NUMBER.fullmatch(text) and len(text) != 8:
        return (time := _from_number(float(text))), time
    try:
        return (time := datetime.fromisoformat(text)), time
    except ValueError:
        pass
    if parts := _EXCEL_STYLE.fullmatch(text):  # The general parser would take longer than all the rest of a row.
        year, month, day, hour, minute, second = map(int, parts.groups("0"))
        return (time := datetime(year, month, day, hour, minute, second)), time
    month_first, again = (parser.parse(text, default=filler) for filler in _FILLERS)
    if month_first != again:  # The parser had to fill in a missing year, month or day.
        return None, None
    numbers = re.match(r"(\d\d?)[./-](\d\d?)[./-]", text)
    if _YEAR_FIRST.match(text) or not numbers:
        return month_first, month_first
    day_first = parser.parse(text, dayfirst=True)
    return day_first if int(numbers[2]) <= 12 else None, month_first if int(numbers[1]) <= 12 else None


def _from_number(number: float) -> datetime | None:
    if 30_000 < number < 80_000:
        return _EXCEL_EPOCH + timedelta(seconds=round(number * 86_400))
    if 1e8 < number < 1e13:
        return datetime.fromtimestamp(number / 1000 if number > 1e11 else number, UTC)
    return None
