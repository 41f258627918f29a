"""Commits a batch of parsed files to `posts` and `rejects`."""

import logging
from dataclasses import astuple, dataclass

import polars as pl

from uncloak.warehouse.crawl import file_history
from uncloak.warehouse.crawl.aliases import keep_identities, upgraded_at
from uncloak.warehouse.crawl.growing_files import delete_partial_rows
from uncloak.warehouse.crawl.revisions import find_changes
from uncloak.warehouse.crawl.staging import CHUNK_BYTES, Staged
from uncloak.warehouse.crawl.stored_posts import update_posts
from uncloak.warehouse.crawl.tombstones import REJECT, without_tombstoned
from uncloak.warehouse.crawl.traces import without_forgotten
from uncloak.warehouse.storage.store import PART_ROWS, Warehouse
from uncloak.warehouse.tables.crawl import INGESTS, POSTS, REJECTS

log = logging.getLogger(__name__)

LISTED_FILES = 20
"""The log names at most this many files of a batch. `ingests` has them all."""


@dataclass(frozen=True)
class Counts:
    """What became of the rows of one or more files."""

    rows: int = 0
    posts: int = 0
    duplicates: int = 0
    rejects: int = 0

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(*map(sum, zip(astuple(self), astuple(other), strict=True)))

    def __str__(self) -> str:
        return "{:,} rows = {:,} new or edited + {:,} duplicates + {:,} rejects".format(*astuple(self))


def deliveries(warehouse: Warehouse) -> set[str]:
    """The fingerprints of all deliveries that are stored whole."""
    return set(warehouse.scan(INGESTS).select("delivery").collect().to_series())


def commit(warehouse: Warehouse, staged: Staged, run_id: str) -> list[Counts]:
    """Store what is new in the batch, under the lock, and count it by file.

    The `ingests` rows go last, and repeating any earlier step changes nothing, so a kill at any point is safe.
    Afterwards each row of `staged.posts` has the source, id and hashes under which its post is stored.
    """
    upgraded = upgraded_at(warehouse)
    files = file_history.recognise(warehouse, staged, upgraded).with_columns(run_id=pl.lit(run_id))
    keep_identities(warehouse, staged, files, upgraded)
    unread = files.lazy().join(warehouse.scan(INGESTS), on="delivery", how="anti", maintain_order="left").collect()
    delete_partial_rows(warehouse, staged, unread)
    file_history.record_snapshots(warehouse, staged, unread)
    fresh = file_history.undelivered(warehouse, staged, unread)
    changes = find_changes(warehouse, staged, fresh, upgraded)
    staged.correct(*changes.corrections)
    update_posts(warehouse, changes.updates)
    _append_posts(warehouse, staged, changes.revisions, _with_date_order(staged, unread))
    _append_rejects(warehouse, staged, unread)
    file_history.record_rows(warehouse, fresh)

    new = staged.scan().join(changes.revisions.lazy(), on="row").group_by("delivery").len().collect()
    posts = dict(new.iter_rows())
    counts = [
        Counts(each.rows, stored := posts.get(each.delivery, 0), each.rows - stored - each.rejects, each.rejects)
        for each in staged.deliveries
    ]
    entries = files.hstack(pl.DataFrame(list(map(vars, counts)))).join(unread, on="delivery", how="semi")
    warehouse.append(INGESTS, entries.sort("ingested_at").select(INGESTS.schema.names).to_arrow())
    return counts


def _with_date_order(staged: Staged, files: pl.DataFrame) -> pl.DataFrame:
    """`files`, with whether each has dates that can only be read day first (`days`), and only month first."""
    day, month = pl.col("day_first").is_not_null(), pl.col("month_first").is_not_null()
    orders = staged.scan().group_by("delivery").agg(days=(day & ~month).any(), months=(month & ~day).any())
    files = files.join(orders.collect(), on="delivery")
    times = staged.scan().join(files.lazy(), on="delivery")
    unread = times.filter(pl.col("created_at_raw").is_not_null(), _created_at().is_null()).group_by("file").len()
    for file, count in unread.sort("len", descending=True).head(LISTED_FILES).collect().iter_rows():
        log.warning(
            "%s: %d times are unreadable or ambiguous between day and month, so their created_at is null. "
            "See them in created_at_raw, and write them as YYYY-MM-DD.",
            *(file, count),
        )
    return files


def _created_at() -> pl.Expr:
    """The file's other dates settle what 01/02/2024 means. If they do not, the time is null."""
    day, month, days, months = map(pl.col, ("day_first", "month_first", "days", "months"))
    return pl.when(days == months).then(pl.when(day == month).then(day)).when(days).then(day).otherwise(month)


def _append_posts(warehouse: Warehouse, staged: Staged, revisions: pl.DataFrame, files: pl.DataFrame) -> None:
    """Append the rows that have a revision, in file order and in files of a bounded size."""
    waiting = pl.DataFrame(POSTS.schema.empty_table())
    for chunk in staged.chunks() if len(revisions) else ():
        posts = chunk.join(revisions.filter(pl.col("row").is_between(chunk["row"].min(), chunk["row"].max())), on="row")
        posts = posts.join(files, on="delivery").sort("row")
        posts = posts.with_columns(created_at=_created_at()).select(waiting.columns).cast(waiting.schema)
        if len(waiting) and (len(waiting) + len(posts) > PART_ROWS or waiting.estimated_size() > CHUNK_BYTES):
            warehouse.append(POSTS, waiting.to_arrow())
            waiting = waiting.clear()
        waiting = waiting.vstack(posts)
    warehouse.append(POSTS, waiting.to_arrow())


def _append_rejects(warehouse: Warehouse, staged: Staged, files: pl.DataFrame) -> None:
    """Append those that are not stored for their file, under its present name or an earlier one, nor forgotten."""
    stored = warehouse.scan(REJECTS)
    by_file_id = stored.join(file_history.past_deliveries(warehouse), on="ingested_at")
    rejects = (
        pl.scan_parquet(staged.rejects, glob=False)
        .join(files.lazy(), on="delivery")
        .join(stored, on=REJECTS.key, how="anti")
        .join(by_file_id, on=["file_id", "line", "raw"], how="anti")
    )
    rejects = without_forgotten(warehouse, without_tombstoned(warehouse, rejects, REJECT))
    rejects = rejects.unique(REJECTS.key).sort("ingested_at", "line").select(REJECTS.schema.names)
    warehouse.append(REJECTS, rejects.collect().to_arrow())
