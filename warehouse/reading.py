"""Streams the rows of a CSV, JSON or Parquet file, as people really save them."""

import csv
import gzip
import json
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import pyarrow as pa
import pyarrow.parquet as pq

from uncloak.warehouse.errors import UncloakError, first_line

MAX_LINE = 4_000_000
HEADER_LINES = 30
SEPARATORS = ",\t;|"


class Row(NamedTuple):
    line: int
    values: Mapping[str, Any]
    """By column name, as `column_name` spells it. Numbers in text files stay strings, so long ids stay exact."""


class BadRow(NamedTuple):
    line: int
    reason: str
    raw: str


Rows = Iterator[Row | BadRow]


@lru_cache(maxsize=4096)
def column_name(name: str) -> str:
    return "_".join(name.lstrip("\ufeff").lower().replace("-", " ").split())


def suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def check_readable(path: Path) -> None:
    if not path.is_file():
        raise UncloakError(f"No such file: {path}")
    if suffix(path) not in READERS:
        raise UncloakError(f"{path} is not a kind of file that uncloak reads ({', '.join(READERS)}).")


def read_rows(path: Path, wanted: Collection[str]) -> Rows:
    """Yield each row that is not blank. The file must have a column with one of the `wanted` names."""
    check_readable(path)
    try:
        yield from READERS[suffix(path)](path, wanted)
    except UnicodeDecodeError as error:
        raise UncloakError(f"{path} is not in the UTF-8 encoding. Save it as UTF-8 (Excel: 'CSV UTF-8').") from error
    except (OSError, EOFError, pa.ArrowException, json.JSONDecodeError, RecursionError) as error:
        raise UncloakError(f"Cannot read {path}: {first_line(error)}") from error


def _open(path: Path, newline: str | None) -> TextIO:
    opener: Callable[..., TextIO] = gzip.open if path.suffix.lower() == ".gz" else open
    return opener(path, "rt", encoding="utf-8-sig", newline=newline)


def _lines(file: TextIO, path: Path) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: file.readline(MAX_LINE + 1), ""), 1):
        if len(line) > MAX_LINE:
            raise UncloakError(f"{path}, line {number} is longer than the limit of {MAX_LINE:,} characters.")
        yield line


def _missing_column(path: Path, wanted: Collection[str], found: Collection[str]) -> UncloakError:
    have = ", ".join(found)[:200] or "nothing"
    return UncloakError(f"{path} has no {next(iter(wanted))} column. Found: {have}. Expected: {', '.join(wanted)}.")


def _delimited(path: Path, wanted: Collection[str]) -> Rows:
    csv.field_size_limit(MAX_LINE)
    with _open(path, newline="") as file:
        lines = _lines(file, path)
        head = list(islice(lines, HEADER_LINES))
        if not "".join(head).strip():
            return
        above, separator, header = _find_header(path, head, wanted)
        spaced = f"{separator} " in head[above]
        reader = csv.reader(chain(head[above + 1 :], lines), delimiter=separator, skipinitialspace=spaced, strict=True)
        needed = max(place for place, name in enumerate(header) if name in wanted) + 1
        while True:
            line = above + reader.line_num + 2
            try:
                cells = next(reader)
            except StopIteration:
                return
            except csv.Error as error:
                # After a stray quote nobody can tell where rows begin, and reading on would merge posts unnoticed.
                raise UncloakError(f"{path}, line {line}: a quote is misplaced or never closed ({error}).") from error
            if not "".join(cells).strip() or _repeats(cells, header):
                continue
            if len(cells) < needed or "".join(cells[len(header) :]).strip():
                yield BadRow(line, f"{len(cells)} cells where the header has {len(header)}", separator.join(cells))
            else:
                yield Row(line, dict(zip(header, cells, strict=False)))


def _repeats(cells: list[str], header: list[str]) -> bool:
    return len(cells) == len(header) > 1 and all(column_name(c) == name for c, name in zip(cells, header, strict=True))


def _find_header(path: Path, head: list[str], wanted: Collection[str]) -> tuple[int, str, list[str]]:
    """The first line that names a wanted column under some separator. Anything above it is a title."""
    preferred = "\t" if suffix(path) == ".tsv" else ","
    for above, line in enumerate(head):
        for separator in sorted(SEPARATORS, key=lambda mark: (-line.count(mark), mark != preferred)):
            header = _names(line, separator)
            named = [name for name in header if name in wanted]
            if named and not _is_data(header, named[0], [_names(other, separator) for other in head], above):
                if len(set(named)) < len(named):
                    raise UncloakError(f"{path} has two columns named {named[0]!r}. Remove or rename one.")
                return above, separator, header
    raise _missing_column(path, wanted, [next(line.strip() for line in head if line.strip())])


def _names(line: str, separator: str) -> list[str]:
    return [column_name(cell) for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]


def _is_data(cells: list[str], name: str, lines: list[list[str]], place: int) -> bool:
    """Whether a cell such as "text" is a value, say of a `type` column, in a table whose real header is above."""
    if not any(len(line) == len(cells) and all(line) for line in lines[:place]):
        return False
    column = cells.index(name)
    recurs = any(line != cells and line[column : column + 1] == [name] for line in lines[place + 1 :])
    return recurs or any(cell[:1].isdigit() for cell in cells)


_decode = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None).decode


def _json_lines(path: Path, wanted: Collection[str]) -> Rows:
    def rows(file: TextIO) -> Rows:
        for number, line in enumerate(_lines(file, path), 1):
            if line.strip():
                try:
                    yield _object_row(number, _decode(line.lstrip("\ufeff")))
                except (json.JSONDecodeError, RecursionError) as error:
                    yield BadRow(number, f"not JSON: {first_line(error)}", line)

    with _open(path, newline=None) as file:
        yield from _with_column(path, wanted, rows(file))


def _json(path: Path, wanted: Collection[str]) -> Rows:
    with _open(path, newline=None) as file:
        is_array = file.read(4096).lstrip().startswith("[")
        file.seek(0)
        if is_array:
            items = enumerate(_decode(file.read()), 1)
            return _with_column(path, wanted, (_object_row(number, item) for number, item in items))
    return _json_lines(path, wanted)


def _parquet(path: Path, wanted: Collection[str]) -> Rows:
    with pq.ParquetFile(path) as file:
        items = (item for batch in file.iter_batches(8192) for item in batch.to_pylist())
        yield from _with_column(path, wanted, (_object_row(number, item) for number, item in enumerate(items, 1)))


def _xlsx(path: Path, wanted: Collection[str]) -> Rows:
    import fastexcel

    try:
        cells = fastexcel.read_excel(path).load_sheet(0, header_row=None, skip_rows=0, dtypes="string").to_polars()
    except fastexcel.FastExcelError as error:
        raise UncloakError(f"Cannot read {path}: {first_line(error)}") from error
    header: list[str] = []
    for line, row in enumerate(cells.fill_null("").iter_rows(), 1):
        if header and "".join(row).strip():
            yield Row(line, dict(zip(header, row, strict=True)))
        elif not header and any(column_name(cell) in wanted for cell in row):
            header = list(map(column_name, row))
    if len(cells) and not header:
        raise _missing_column(path, wanted, cells.fill_null("").row(0))


def _object_row(line: int, item: object) -> Row | BadRow:
    return Row(line, _flatten(item)) if isinstance(item, dict) else BadRow(line, "not an object", repr(item))


def _flatten(item: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    values = {}
    for key, value in item.items():
        name = prefix + column_name(key)
        values[name] = value
        if isinstance(value, dict):
            values.update(_flatten(value, f"{name}."))
    return values


def _with_column(path: Path, wanted: Collection[str], rows: Rows) -> Rows:
    """Objects have no header, so a missing column shows as a first thousand rows without it."""
    head = list(islice(rows, 1000))
    found = dict.fromkeys(name for row in head if isinstance(row, Row) for name in row.values)
    if head and found.keys().isdisjoint(wanted):
        raise _missing_column(path, wanted, found)
    yield from chain(head, rows)


READERS: dict[str, Callable[[Path, Collection[str]], Rows]] = {
    ".csv": _delimited,
    ".tsv": _delimited,
    ".jsonl": _json,
    ".ndjson": _json,
    ".json": _json,
    ".xlsx": _xlsx,
    ".parquet": _parquet,
}
