"""Reads and overwrites rows of `posts` a file at a time, so that long texts take bounded memory."""

from collections.abc import Callable, Iterator
from pathlib import Path

import polars as pl
import pyarrow as pa

from uncloak.warehouse.storage.store import Warehouse, scan_files
from uncloak.warehouse.tables.crawl import POSTS

REVISION = list(POSTS.key)


def has_id(ids: pl.Series) -> pl.Expr:
    """Whether a row's `post_id` is one of these. With none, nothing is read."""
    return pl.col("post_id").is_in(ids.implode()) if len(ids) else pl.lit(False)


def query_texts(warehouse: Warehouse, wanted: pl.Expr, query: Callable[[pl.LazyFrame], pl.LazyFrame]) -> pl.DataFrame:
    """The result of a row-by-row `query` on the `wanted` posts."""
    files = [[], *([file] for file in _files_with(warehouse, wanted))]
    return pl.concat(query(scan_files(file, POSTS.schema).filter(wanted)).collect() for file in files)


def update_posts(warehouse: Warehouse, updates: list[pl.DataFrame]) -> None:
    """Overwrite stored revisions with the values of `updates` that are not null, in one commit."""
    if not (updates := [update for update in updates if len(update)]):
        return

    def changes() -> Iterator[tuple[list[Path], pa.Table]]:
        for file in _files_with(warehouse, has_id(pl.concat(update["post_id"] for update in updates))):
            rows = scan_files([file], POSTS.schema).collect()
            for update in updates:
                rows = rows.update(update, on=REVISION)
            yield [file], POSTS.conform(rows.to_arrow())

    warehouse.rewrite(POSTS.name, changes())


def _files_with(warehouse: Warehouse, wanted: pl.Expr) -> list[Path]:
    files = warehouse.files(POSTS)
    scans = (scan_files([file], POSTS.schema).filter(wanted).select(pl.len()) for file in files)
    return [file for file, count in zip(files, pl.collect_all(scans), strict=True) if count.item()]
