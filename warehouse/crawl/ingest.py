"""Brings files into `posts` and `rejects`. A file is read to its end before any of it is committed."""

import glob
import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import astuple, dataclass
from datetime import UTC, datetime, tzinfo
from itertools import islice
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from uncloak.warehouse.crawl.growing_files import Snapshot, take_snapshot
from uncloak.warehouse.crawl.parse import PARSED, ReadOptions, parse_posts
from uncloak.warehouse.crawl.tombstones import CONTENT, REJECT, without_tombstoned
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.files.read import BadRow, check_readable
from uncloak.warehouse.fingerprint import fingerprint
from uncloak.warehouse.storage.store import PART_ROWS, Warehouse, shares
from uncloak.warehouse.tables.columns import POST
from uncloak.warehouse.tables.crawl import INGESTS, POSTS, REJECTS

log = logging.getLogger(__name__)

RAW_LIMIT = 2000
_REJECTED = pa.schema([("line", pa.int64()), ("reason", pa.string()), ("raw", pa.string())])
_UNFINISHED = (".tmp", ".part", ".partial", ".crdownload")


@dataclass(frozen=True)
class Staged:
    """A parsed file, waiting in the scratch folder."""

    file: Path
    delivery: str
    posts: Path
    rejects: Path
    snapshot: Snapshot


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
    """The given files, and those of the given folders and globs, oldest first so that a later export's edit wins."""
    files = []
    for path in (path.expanduser().resolve() for path in paths):
        if path.is_dir():
            files += _finished_files(path, "**/*")
        elif not path.exists() and glob.has_magic(str(path)):
            folder = next(parent for parent in path.parents if parent.is_dir())
            if not (matches := _finished_files(folder, str(path.relative_to(folder)))):
                raise UncloakError(f"No file matches {path}")
            files += matches
        else:
            check_readable(path)
            files.append(path)
    return list(dict.fromkeys(files))


def _finished_files(folder: Path, pattern: str) -> list[Path]:
    def is_finished(path: Path) -> bool:
        hidden = any(part.startswith((".", "_", "~$")) for part in path.relative_to(folder).parts)
        return path.is_file() and not hidden and path.suffix not in _UNFINISHED

    try:
        return sorted(filter(is_finished, folder.glob(pattern)), key=lambda file: (file.stat().st_mtime_ns, file))
    except ValueError as error:
        raise UncloakError(f"{folder / pattern}: {error}") from error


def delivery(file: Path, options: ReadOptions) -> str:
    status = file.stat()
    return fingerprint(str(file), status.st_size, status.st_mtime_ns, options)


def deliveries(warehouse: Warehouse) -> set[str]:
    return set(warehouse.scan(INGESTS).select("delivery").collect().to_series())


def stage(warehouse: Warehouse, file: Path, options: ReadOptions, zone: tzinfo, detect: Callable[[str], str]) -> Staged:
    # Both come before the reading, so a file that grows meanwhile is read again by the next run.
    name, snapshot = delivery(file, options), take_snapshot(warehouse, file, options)
    staged = Staged(file, name, warehouse.scratch / f"{name}.posts", warehouse.scratch / f"{name}.rejects", snapshot)
    rows = parse_posts(file, options, zone, detect)
    with pq.ParquetWriter(staged.posts, PARSED) as posts, pq.ParquetWriter(staged.rejects, _REJECTED) as rejects:
        while piece := list(islice(rows, 10_000)):
            posts.write_table(pa.Table.from_pylist([row for row in piece if isinstance(row, dict)], PARSED))
            rejects.write_table(pa.Table.from_pylist([_reject(r) for r in piece if isinstance(r, BadRow)], _REJECTED))
    return staged


def _reject(row: BadRow) -> dict[str, object]:
    return row._replace(raw=row.raw[:RAW_LIMIT].encode(errors="replace").decode())._asdict()


def commit(warehouse: Warehouse, staged: Staged, run_id: str) -> Counts:
    """Store what is new in `staged`. The `ingests` row goes last, and repeating any earlier step changes nothing."""
    good, bad = (pq.read_metadata(path).num_rows for path in (staged.posts, staged.rejects))
    if staged.delivery in deliveries(warehouse):
        return Counts(good + bad, 0, good, bad)
    now = datetime.now(UTC)
    lineage = {"file": pl.lit(str(staged.file)), "ingested_at": pl.lit(now), "run_id": pl.lit(run_id)}
    parsed, rejects = (pl.scan_parquet(path, glob=False) for path in (staged.posts, staged.rejects))
    staged.snapshot.take_back_scraps(warehouse, parsed, rejects)
    staged.snapshot.record(warehouse, now)
    revisions = pl.concat(_new_revisions(*share) for share in _shares(warehouse, parsed, good))
    created_at = _created_at(parsed, staged.file)
    for start in range(0, good, PART_ROWS):
        piece = parsed.slice(start, PART_ROWS).collect().with_row_index("row", start)
        posts = piece.join(revisions.filter(pl.col("row").is_between(start, start + PART_ROWS)), on="row").sort("row")
        posts = posts.with_columns(created_at=created_at, **lineage)
        warehouse.append(POSTS, posts.select(POSTS.schema.names).to_arrow())
    rejects = without_tombstoned(warehouse, rejects.with_columns(**lineage), REJECT)
    rejects = rejects.join(warehouse.scan(REJECTS), on=REJECTS.key, how="anti")
    warehouse.append(REJECTS, rejects.unique(REJECTS.key).sort("line").collect().to_arrow())
    counts = Counts(good + bad, len(revisions), good - len(revisions), bad)
    entry = pl.DataFrame([counts]).with_columns(delivery=pl.lit(staged.delivery), **lineage)
    warehouse.append(INGESTS, entry.to_arrow())
    return counts


def _shares(warehouse: Warehouse, parsed: pl.LazyFrame, rows: int) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
    """The given rows and the stored revisions of the same posts, a share of the ids at a time."""
    for ours in shares("post_id", rows):
        given = without_tombstoned(
            warehouse, parsed.select(CONTENT).with_row_index("row").filter(ours), POST, CONTENT
        ).collect()
        stored = warehouse.scan(POSTS).select(*CONTENT, "revision").filter(ours)
        yield given.sort("row"), stored.join(given.lazy(), on=POST, how="semi").collect()


def _new_revisions(given: pl.DataFrame, stored: pl.DataFrame) -> pl.DataFrame:
    """The rows to store, with their revision: contents not seen before, and edits that go back to earlier contents."""
    unseen = given.unique(CONTENT, keep="first", maintain_order=True).join(stored, on=CONTENT, how="anti").sort("row")
    current = pl.concat([stored.sort("revision").select(CONTENT), unseen.select(CONTENT)]).unique(POST, keep="last")
    reverted = given.unique(POST, keep="last").join(current, on=CONTENT, how="anti")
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
