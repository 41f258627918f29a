"""From a file's bytes to its lines, whatever compression and encoding it was saved in."""

import codecs
import gzip
import io
import re
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO, TextIO, cast

import charset_normalizer

from uncloak.warehouse.errors import UncloakError, printable_path

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

ZstdError = zstd.ZstdError

MAX_LINE = 4_000_000
DAMAGED = "\udcff"
"""Stands for bytes that are not in the file's encoding. No intact text has it, so their row can be rejected."""

_SAMPLE = 65_536
_IN_A_CHARACTER = bytes(range(0x30, 0x100))

codecs.register_error("uncloak.damaged", lambda error: (DAMAGED, error.end))


def is_compressed(path: Path) -> bool:
    """Whether the name ends in .gz or .zst."""
    return path.suffix.lower() in (".gz", ".zst")


def suffix(path: Path) -> str:
    """The suffix that names the format. A compressed file without one holds JSON lines, as Reddit's dumps do."""
    if not is_compressed(path):
        return path.suffix.lower()
    inner = Path(path.stem).suffix.lower()
    return inner if inner[1:].isalpha() else ".jsonl"


def open_bytes(path: Path) -> BinaryIO:
    """The file's bytes, decompressed."""
    if path.suffix.lower() == ".zst":  # Reddit's dumps are packed with the largest window.
        return cast(BinaryIO, zstd.open(path, options={zstd.DecompressionParameter.window_log_max: 31}))
    return cast(BinaryIO, gzip.open(path)) if is_compressed(path) else path.open("rb")


def open_text(path: Path) -> TextIO:
    """The file's text, with `DAMAGED` for bytes that are not in its encoding."""
    return io.TextIOWrapper(open_bytes(path), _encoding(path), "uncloak.damaged", newline="")


def lines_of(file: TextIO) -> Iterator[str]:
    """The file's lines. One over the limit is cut off there, but keeps an odd number of quotes if it had one."""
    read = partial(file.readline, MAX_LINE + 1)
    for line in iter(read, ""):
        if len(line) <= MAX_LINE:
            yield line
            continue
        chunk, quotes = line, 0
        while len(chunk) > MAX_LINE and not chunk.endswith(("\n", "\r")):
            quotes += (chunk := read()).count('"')
        yield line + '"' if quotes % 2 else line


def _encoding(path: Path) -> str:
    sample = _sample(path)
    if sample.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    # GB18030 reads nearly any bytes, so the library would take UTF-8 with one bad byte for it.
    text = codecs.getincrementaldecoder("utf-8")("replace").decode(sample)
    if sample.startswith(codecs.BOM_UTF8) or 2 * text.count("\ufffd") <= len(re.sub("[\0-\x7f]+", "", text)):
        return "utf-8-sig"
    # The other two are what Excel saves in Taiwan and Vietnam. They lose characters, and must not pass for GB18030.
    match = charset_normalizer.from_bytes(sample, cp_isolation=["gb18030", "big5", "cp1258"], threshold=1.0).best()
    if not match or match.encoding != "gb18030":
        raise UncloakError(
            f"{printable_path(path)} is not clearly in UTF-8, UTF-16 or GB18030. Save it as UTF-8 (Excel: 'CSV UTF-8')."
        )
    return match.encoding


def _sample(path: Path) -> bytes:
    """The first lines that are not ASCII, however far down, without a character that the end may have cut."""
    sample = b""
    with open_bytes(path) as file:
        while len(sample) < _SAMPLE and (line := file.readline(_SAMPLE)):
            if not line.isascii():
                sample += line
    whole = sample.rstrip(_IN_A_CHARACTER)
    return sample if whole.isascii() else whole
