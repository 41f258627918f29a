"""Brings files into `posts` and `rejects`. A file is read to its end before any of it is committed."""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import astuple, dataclass
from datetime import UTC, datetime, tzinfo
from itertools import islice
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from uncloak.warehouse import tables
from uncloak.warehouse.fingerprint import fingerprint
from uncloak.warehouse.posts import PARSED, ReadOptions, parse_posts
from uncloak.warehouse.reading import BadRow, check_readable
from uncloak.warehouse.store import PART_ROWS, Warehouse

log = logging.getLogger(__name__)

RAW_LIMIT = 2000
POST = ["source", "post_id"]
_REJECTED = pa.schema([("line", pa.int64()), ("reason", pa.string()), ("raw", pa.string())])
_UNFINISHED = (".tmp", ".part", ".partial", ".crdownload")


@dataclass(frozen=True)
class Staged:
    """A parsed file, waiting in the scratch folder."""

    file: Path
    delivery: str
    posts: Path
    rejects: Path


@dataclass(frozen=True)
class Counts:
    rows: int = 0
    posts: int = 0
    duplicates: int = 0
    rejects: int = 0

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(*map(sum, zip(astuple(self), astuple(other), strict=True)))

    def __str__(self) -> str:
        return "{:,} rows = {:,} new or edited + {:,} duplicates + {:,} rejects".format(*astuple(self))


def input_files(paths: Iterable[Path]) -> list[Path]:
    """The given files, and those in the given folders, oldest first so that a later export's edit wins."""
    files = []
    for path in (path.expanduser().resolve() for path in paths):
        if path.is_dir():
            files += sorted(_finished_files(path), key=lambda file: (file.stat().st_mtime_ns, file))
        else:
            check_readable(path)
            files.append(path)
    return list(dict.fromkeys(files))


def _finished_files(folder: Path) -> Iterator[Path]:
    for path in folder.rglob("*"):
        hidden = any(part.startswith((".", "_", "~$")) for part in path.relative_to(folder).parts)
        if path.is_file() and not hidden and path.suffix not in _UNFINISHED:
            yield path


def delivery(file: Path, options: ReadOptions) -> str:
    status = file.stat()
    return fingerprint(str(file), status.st_size, status.st_mtime_ns, options)


def deliveries(warehouse: Warehouse) -> set[str]:
    return set(warehouse.scan(tables.INGESTS).select("delivery").collect().to_series())


def stage(warehouse: Warehouse, file: Path, options: ReadOptions, zone: tzinfo, detect: Callable[[str], str]) -> Staged:
    name = delivery(file, options)
    staged = Staged(file, name, warehouse.scratch / f"{name}.posts", warehouse.scratch / f"{name}.rejects")
    rows = parse_posts(file, options, zone, detect)
    with pq.ParquetWriter(staged.posts, PARSED) as posts, pq.ParquetWriter(staged.rejects, _REJECTED) as rejects:
        while piece := list(islice(rows, 10_000)):
            bad = [row._replace(raw=row.raw[:RAW_LIMIT])._asdict() for row in piece if isinstance(row, BadRow)]
            posts.write_table(pa.Table.from_pylist([row for row in piece if isinstance(row, dict)], PARSED))
            rejects.write_table(pa.Table.from_pylist(bad, _REJECTED))
    return staged


def commit(warehouse: Warehouse, staged: Staged, run_id: str) -> Counts:
    """Store what is new in `staged`. The `ingests` row goes last, and repeating any earlier step changes nothing."""
    good, bad = (pq.read_metadata(path).num_rows for path in (staged.posts, staged.rejects))
    if staged.delivery in deliveries(warehouse):
        return Counts(good + bad, 0, good, bad)
    lineage = {"file": pl.lit(str(staged.file)), "ingested_at": pl.lit(datetime.now(UTC)), "run_id": pl.lit(run_id)}
    parsed = pl.scan_parquet(staged.posts, glob=False)
    revisions = _new_revisions(parsed, warehouse.scan(tables.POSTS))
    created_at = _created_at(parsed, staged.file)
    for start in range(0, good, PART_ROWS):
        piece = parsed.with_row_index("row").slice(start, PART_ROWS).collect()
        posts = piece.join(revisions, on="row", maintain_order="left").with_columns(created_at=created_at, **lineage)
        warehouse.append(tables.POSTS, posts.select(tables.POSTS.schema.names).to_arrow())
    rejects = pl.scan_parquet(staged.rejects, glob=False).with_columns(**lineage)
    rejects = rejects.join(warehouse.scan(tables.REJECTS), on=tables.REJECTS.key, how="anti", maintain_order="left")
    warehouse.append(tables.REJECTS, rejects.collect().to_arrow())
    counts = Counts(good + bad, len(revisions), good - len(revisions), bad)
    entry = pl.DataFrame([counts]).with_columns(delivery=pl.lit(staged.delivery), **lineage)
    warehouse.append(tables.INGESTS, entry.to_arrow())
    return counts


def _new_revisions(parsed: pl.LazyFrame, posts: pl.LazyFrame) -> pl.DataFrame:
    """The rows to store, with their revision: contents not seen before, and edits that go back to earlier contents."""
    content = [*POST, "content_hash"]
    given = parsed.select(content).with_row_index("row").collect()
    stored = posts.select(*content, "revision").join(given.lazy(), on=POST, how="semi").collect()
    unseen = given.unique(content, keep="first", maintain_order=True).join(stored, on=content, how="anti").sort("row")
    current = pl.concat([stored.sort("revision").select(content), unseen.select(content)]).unique(POST, keep="last")
    reverted = given.unique(POST, keep="last").join(current, on=content, how="anti")
    highest = stored.group_by(POST).agg(pl.col("revision").max())
    rows = pl.concat([unseen, reverted]).join(highest, on=POST, how="left").sort("row")
    return rows.select("row", pl.col("revision").fill_null(0) + pl.col("row").cum_count().over(POST))


def _created_at(parsed: pl.LazyFrame, file: Path) -> pl.Expr:
    """Let the file's other dates settle what 01/02/2024 means. If they do not, the time stays null."""
    day, month, raw = pl.col("day_first"), pl.col("month_first"), pl.col("created_at_raw")
    only_day, only_month = day.is_not_null() & month.is_null(), month.is_not_null() & day.is_null()
    days, months = parsed.select(only_day.any(), only_month.any()).collect().row(0)
    time = (day if days else month) if days != months else pl.when(day == month).then(day)
    count, first = parsed.filter(raw.is_not_null() & time.is_null()).select(pl.len(), raw.first()).collect().row(0)
    if count:
        log.warning(
            "%s: %d times such as %r are unreadable or ambiguous between day and month, so their created_at is null. "
            "Write them as YYYY-MM-DD.",
            *(file, count, first),
        )
    return time
