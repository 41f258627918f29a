"""Keeps posts and file names from steering the terminal. All that a command prints or logs passes through here."""

import re
import sys
from collections.abc import Iterable
from typing import Any, TextIO

# Control characters but tab and line feed, overrides of the writing direction, and a file name's undecodable bytes.
_STEERING = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# How a progress bar redraws itself: a write that begins by returning to the margin, or that only moves up.
_REDRAW = re.compile(r"\r|(\x1b\[A)+\Z")


def printable(text: str) -> str:
    r"""The text with each steering character spelled out, as JSON would: escape becomes `\u001b`."""
    return _STEERING.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


class SafeStream:
    """A text stream that passes only `printable` text on to `raw`, and progress bars if it is to show them."""

    def __init__(self, raw: TextIO, progress_bars: bool) -> None:
        self.raw, self._progress_bars = raw, progress_bars

    def write(self, text: str) -> int:
        """Write the text, made printable."""
        redraw = _REDRAW.match(text) if self._progress_bars else None
        kept = redraw.end() if redraw else 0
        self.raw.write(text[:kept] + printable(text[kept:]))
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        """Write each line, made printable."""
        self.write("".join(lines))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.raw, name)


def protect_terminal() -> None:
    """Make standard output and error safe, and with them every print, log line, warning and traceback."""
    sys.stdout = SafeStream(sys.stdout, progress_bars=False)
    sys.stderr = SafeStream(sys.stderr, progress_bars=True)
