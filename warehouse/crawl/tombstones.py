"""Tombstones: the markers that keep files from bringing back what was forgotten or has expired."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial

import polars as pl
import pyarrow.parquet as pq

from uncloak.warehouse.fingerprint import text_fingerprint
from uncloak.warehouse.storage.store import Warehouse
from uncloak.warehouse.tables.columns import POST
from uncloak.warehouse.tables.crawl import ALIASES, POSTS, TOMBSTONES

# The columns that a tombstone can stand for.
CONTENT = [*POST, "content_hash"]
REJECT = ["raw"]


def add_tombstones(warehouse: Warehouse, rows: pl.DataFrame, columns: Sequence[str]) -> None:
    """Keep rows with the same values in these columns from being ingested. A post's alias is kept out with it."""
    named = rows.lazy().select(columns)
    if list(columns) == POST:
        aliases = warehouse.scan(ALIASES).join(named, on=POST, how="semi")
        named = pl.concat([named, aliases.select(source="alias_source", post_id="alias_id")])
    keys = named.select(key=_key(columns)).unique().join(warehouse.scan(TOMBSTONES), on="key", how="anti")
    warehouse.append(TOMBSTONES, keys.with_columns(removed_at=datetime.now(UTC)).collect().to_arrow())


def without_tombstoned(warehouse: Warehouse, rows: pl.LazyFrame, *column_sets: Sequence[str]) -> pl.LazyFrame:
    """The rows that have no tombstone under any of the sets of columns."""
    for columns in column_sets if warehouse.files(TOMBSTONES) else ():
        keyed = rows.with_columns(key=_key(columns)).collect().lazy()
        found = warehouse.scan(TOMBSTONES).join(keyed, on="key", how="semi")  # Holds only the few in memory.
        rows = keyed.join(found, on="key", how="anti").drop("key")
    return rows


def _key(columns: Sequence[str]) -> pl.Expr:
    """A row's key in `tombstones`. It is not polars' own hash, which may change with its version."""
    joined = pl.concat_str(columns, separator="\0")
    return joined.map_batches(
        lambda texts: pl.Series(list(map(text_fingerprint, texts)), dtype=pl.String), pl.String, is_elementwise=True
    )


def remove_rows(warehouse: Warehouse, keys: pl.DataFrame) -> Counter[str]:
    """Delete the rows that match `keys` from every table that has its columns, and count them by table.

    `posts` goes last, so that after a kill the same rows are found again.
    """
    found = warehouse.appended()
    names = [name for name, files in found.items() if set(keys.columns) <= set(pq.read_schema(files[0]).names)]
    matching = partial(pl.LazyFrame.join, other=keys.lazy(), on=keys.columns, how="semi")
    return +Counter({name: warehouse.delete(name, matching) for name in sorted(names, key=POSTS.name.__eq__)})
