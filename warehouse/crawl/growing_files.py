"""Deletes partial rows.

A file that was read while half-written may have ended in a partial row that looked like a whole one. Nothing shows
that until the file has grown: then whatever the earlier delivery stored, and this one does not have, was such a row.
"""

import logging
from contextlib import suppress

import polars as pl

from uncloak.warehouse.crawl.staging import Staged, digests
from uncloak.warehouse.crawl.stored_posts import query_texts
from uncloak.warehouse.storage.store import Warehouse
from uncloak.warehouse.tables.columns import INPUT, POST
from uncloak.warehouse.tables.crawl import POSTS, REJECTS, SNAPSHOTS
from uncloak.warehouse.tables.scores import SCORES

log = logging.getLogger(__name__)


def delete_partial_rows(warehouse: Warehouse, staged: Staged, files: pl.DataFrame) -> None:
    """Delete the partial rows that the batch's files left, with their scores. `files` is what `recognise` returned."""
    shorter = _shorter_deliveries(warehouse, staged, files)
    if shorter.is_empty():
        return
    row = pl.struct("delivery", *POST, "text", "bio", "created_at_raw").hash()  # Eight bytes a row bound the memory.
    found = staged.select(lambda chunk: chunk.select(row)).to_series()
    earlier = pl.col("ingested_at").is_in(shorter["ingested_at"].implode())

    def partial(posts: pl.LazyFrame) -> pl.LazyFrame:
        missing = posts.join(shorter.lazy(), on="ingested_at").filter(~row.is_in(found.implode()))
        return missing.select(*POSTS.key, pl.concat_list("input_hash", "content_hash"))

    if len(cut := query_texts(warehouse, earlier, partial)):
        inputs = cut.lazy().explode("input_hash")
        warehouse.delete(SCORES.name, lambda scores: scores.join(inputs, on=INPUT, how="semi"))
        warehouse.delete(POSTS.name, lambda posts: posts.join(cut.lazy(), on=POSTS.key, how="semi"))
        log.info("Deleted %d posts that were cut off at their file's last read", len(cut))
    rejects = pl.scan_parquet(staged.rejects, glob=False)
    warehouse.delete(
        REJECTS.name,
        lambda stored: stored.join(shorter.lazy(), on="ingested_at").join(
            rejects, on=["delivery", "line", "raw"], how="anti"
        ),
    )


def _shorter_deliveries(warehouse: Warehouse, staged: Staged, files: pl.DataFrame) -> pl.DataFrame:
    """For each `delivery`, the `ingested_at` of earlier ones that were read alike and whose bytes it continues."""
    snapshots = warehouse.scan(SNAPSHOTS).filter(reading=staged.reader.reading)
    related = snapshots.join(files.lazy().select("file", "delivery"), on="file")  # A new name may mean a new profile.
    deliveries, continued = {each.delivery: each for each in staged.deliveries}, []
    for (name,), earlier in related.collect().group_by("delivery"):
        delivery = deliveries[name]
        if rows := earlier.filter(pl.col("size") < delivery.size).to_dicts():
            with suppress(OSError):  # The file has gone since it was parsed.
                starts = digests(delivery.path, {row["size"] for row in rows})
                continued += [row for row in rows if starts[row["size"]] == row["sha256"]]
    return pl.DataFrame(continued, files.select("delivery", "ingested_at").schema)
