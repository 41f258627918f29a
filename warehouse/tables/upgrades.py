"""Supplies what older releases did not record about their scores: the champions, and each version's digest."""

from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path

import polars as pl
import pyarrow as pa

from uncloak.warehouse.settings import Settings
from uncloak.warehouse.storage.spec import TableSpec
from uncloak.warehouse.storage.store import Warehouse, scan_files
from uncloak.warehouse.tables.crawl import POSTS
from uncloak.warehouse.tables.review import REVIEWS
from uncloak.warehouse.tables.scores import CHAMPIONS, SCORES

UNKNOWN = "unknown"
"""The digest of a version that had left the registry before its rows were given one. No version matches it."""

_NUMBER = ["model", "model_version"]
_NO_DIGEST = pl.col("model_digest").is_null()


def scan_champions(warehouse: Warehouse) -> pl.LazyFrame:
    """The `champions` table, or what it would hold in a home of release 0.1.0, which had none.

    That release's champions scored every post, which an experiment on a file did not.
    """
    if warehouse.files(CHAMPIONS):
        return warehouse.scan(CHAMPIONS)
    scores = warehouse.scan(SCORES).filter(pl.col("trial").is_null(), pl.col("model").is_in(Settings.from_env().models))
    versions = scores.group_by(_NUMBER).agg(
        pl.col("model_digest", "run_id").last(), since=pl.col("scored_at").max(), rows=pl.len()
    )
    champions = versions.sort("rows", "model_version").unique("model", keep="last")
    return champions.with_columns(pl.col("since").max()).select(CHAMPIONS.schema.names)


def upgrade_verdict_tables(warehouse: Warehouse) -> None:
    """Store the tables behind the current verdicts in today's format. It takes the lock, if there is work to do."""
    specs = (POSTS, SCORES, CHAMPIONS, REVIEWS)
    if any(map(warehouse.is_outdated, specs)) or (warehouse.files(SCORES) and not all(map(warehouse.files, specs))):
        with warehouse.lock():
            for spec in specs:
                warehouse.migrate(spec)
            warehouse.append(REVIEWS, REVIEWS.schema.empty_table())  # DuckDB needs a file before the first review.
            if not warehouse.files(CHAMPIONS) and len(champions := scan_champions(warehouse).collect()):
                warehouse.append(CHAMPIONS, champions.to_arrow())


def fill_in_digests(warehouse: Warehouse, digest_of: Callable[[str, int, datetime], str | None]) -> None:
    """Give older rows their version's digest, so that other weights under the same number never inherit them.

    `digest_of` gets a model, a version and when that was last used. Where it returns None, the rows wait.
    """
    used = pl.concat(
        warehouse.scan(spec).filter(_NO_DIGEST).select(*_NUMBER, used=time)
        for spec, time in ((SCORES, "scored_at"), (CHAMPIONS, "since"))
    )
    versions = used.group_by(_NUMBER).max().collect(engine="streaming")
    digests = pl.Series([digest_of(*version) for version in versions.rows()], dtype=pl.String)
    found = versions.select(*_NUMBER, found=digests).drop_nulls() if len(versions) else versions

    def filled(spec: TableSpec) -> Iterator[tuple[list[Path], pa.Table]]:
        for file in warehouse.files(spec):
            rows = scan_files([file], spec.schema).collect().join(found, on=_NUMBER, how="left", maintain_order="left")
            yield [file], spec.conform(rows.with_columns(pl.coalesce("model_digest", "found")).drop("found").to_arrow())

    if len(found):
        with warehouse.lock():
            for spec in filter(warehouse.files, (SCORES, CHAMPIONS)):
                warehouse.rewrite(spec.name, filled(spec))
