"""Reads the times that exports carry, without guessing between day and month."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cache, lru_cache
from typing import Any

MAX_TIME = 100

_NUMBER = re.compile(r"\d+(\.\d+)?")
_COMPACT = re.compile(r"(?:19|20)\d{6}(?:\d{4}|\d{6})?")
_EXCEL_EPOCH = datetime(1899, 12, 30)
_UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_DATE = re.compile(r"(?<![\d./:])(\d{4}|\d\d?)([./-])(\d\d?)\2(\d{4}|\d\d?)(?![\d./])")
_CLOCK = re.compile(r"(?:([AP]M) *)?(\d\d?)[:h时時点點](\d\d?)?(?:[:分](\d\d?)?秒?)? *([AP]M)?", re.IGNORECASE)
_TWITTER_AND_CTIME = ("%a %b %d %H:%M:%S %z %Y", "%a %b %d %H:%M:%S %Y")
_HAS_YEAR = re.compile(r"\d{4}|\d-[A-Za-z]{3}-\d")
_AMBIGUOUS_ZONE = re.compile(r"\b[CI]ST\b")  # China's or Chicago's; India's or Israel's.
_RESPELLINGS = [
    (re.compile(pattern, re.IGNORECASE), plain)
    for pattern, plain in {
        r"(\d{4}) ?年 ?(\d\d?) ?月 ?(\d\d?) ?[日号號]": r"\1-\2-\3 ",
        r"\b(\d\d?) (?:tháng|thg|th) ?(\d\d?),? (?:năm )?(\d{4})": r"\3-\2-\1",
        r"\b(?:SA|sáng)\b|上午|早上|凌晨": " AM ",
        r"\b(?:CH|chiều|tối)\b|下午|晚上": " PM ",
        r"\b(?:ngày|lúc|at)\b": " ",
        r"\b(?:thứ (?:hai|ba|tư|năm|sáu|bảy|[2-7])|chủ nhật)\b|(?:星期|周|週)[一二三四五六日天]": " ",  # Weekdays.
    }.items()
]

Readings = tuple[datetime | None, datetime | None]


def unix_microseconds(text: str, zone: tzinfo) -> tuple[int | None, int | None]:
    """The `readings` as Arrow stores them. It is slow to convert a `datetime` that has a zone."""
    if len(text) == 10 and text.isdecimal() and text < "4":  # Unix seconds, the commonest form.
        return (moment := int(text) * 1_000_000), moment
    first, second = ((each - _UNIX_EPOCH) // _MICROSECOND if each else None for each in readings(text, zone))
    return first, second


def readings(text: str, zone: tzinfo) -> Readings:
    """The time in UTC if days come before months, and if they come after. None where it cannot be read that way."""
    try:
        first, second = _parse(text)
        if first is second:
            return (time := first and _in_utc(first, zone)), time
        return first and _in_utc(first, zone), second and _in_utc(second, zone)
    except (ValueError, ArithmeticError, OSError):
        return None, None


def _in_utc(time: datetime, zone: tzinfo) -> datetime:
    return (time if time.tzinfo else time.replace(tzinfo=zone)).astimezone(UTC)


def _parse(text: str) -> Readings:
    """The common forms are read here, because dateparser takes longer than fifty whole rows."""
    if _NUMBER.fullmatch(text):
        return (time := _from_number(text)), time
    try:
        return (time := datetime.fromisoformat(text)), time
    except ValueError:
        if len(text) > MAX_TIME or _AMBIGUOUS_ZONE.search(text):
            return None, None
    if any(map(str.isalpha, text)):
        for pattern, plain in _RESPELLINGS:
            text = pattern.sub(plain, text)
    if not (date := _DATE.search(text)):
        return (time := _with_month_name(text)), time
    first, mark, second, third = date.groups()
    rest = f"{text[: date.start()].rstrip(' ,-|')} {text[date.end() :].lstrip(' ,|T').removeprefix('- ')}".strip()
    if len(first) == 4:
        return (time := _on_day(int(first), int(second), int(third), rest)), time
    if len(third) < 2 or (len(third) == 2 and mark == "-"):  # 26-03-01 has its year first in China.
        return None, None
    year = int(third) if len(third) == 4 else 2000 + int(third)
    return _on_day(year, int(second), int(first), rest), _on_day(year, int(first), int(second), rest)


def _from_number(text: str) -> datetime | None:
    """A date without separators, Excel's count of days, or Unix time in seconds or their thousandths or smaller."""
    if len(text) != 10 and _COMPACT.fullmatch(text):
        return datetime.strptime(text.ljust(14, "0"), "%Y%m%d%H%M%S")
    number = float(text)
    if 30_000 < number < 80_000:
        return _EXCEL_EPOCH + timedelta(seconds=round(number * 86_400))
    for unit in (1, 1e3, 1e6, 1e9):
        if 1e8 < number / unit < 4e9:
            return datetime.fromtimestamp(number / unit, UTC)
    return None


def _on_day(year: int, month: int, day: int, rest: str) -> datetime | None:
    """The time on that day that `rest` gives, or None if there is no such day."""
    try:
        midnight = datetime(year, month, day)
        if not rest:
            return midnight
        if not (clock := _CLOCK.fullmatch(rest)):
            time = _in_words(f"{midnight:%Y-%m-%d} {rest}", "YMD")
            return time if time and time.date() == midnight.date() else None
        hour, half = int(clock[2]), (clock[1] or clock[5] or "").upper()
        if half and hour <= 12:
            hour = hour % 12 + (12 if half == "PM" else 0)
        return datetime(year, month, day, hour, int(clock[3] or 0), int(clock[4] or 0))
    except ValueError:
        return None


def _with_month_name(text: str) -> datetime | None:
    for layout in _TWITTER_AND_CTIME:
        with suppress(ValueError):
            return datetime.strptime(text, layout)
    is_whole = _HAS_YEAR.search(text) and any(map(str.isalpha, text))
    return _in_words(text, "DMY") if is_whole else None


@lru_cache(maxsize=1024)
def _in_words(text: str, order: str) -> datetime | None:
    return _parser(order).get_date_data(text).date_obj


@cache
def _parser(order: str) -> Any:
    """A parser of whole dates only: "2 days ago" and "March 1" would depend on the day of reading."""
    from dateparser.date import DateDataParser

    settings: Any = {"STRICT_PARSING": True, "PARSERS": ["absolute-time"], "DATE_ORDER": order}
    return DateDataParser(languages=["en", "vi", "zh", "zh-Hant"], settings=settings)
