"""Expires old posts and rejects."""

from collections import Counter
from datetime import datetime

import polars as pl

from uncloak.warehouse.crawl.tombstones import CONTENT, REJECT, add_tombstones, remove_rows
from uncloak.warehouse.storage.store import Warehouse
from uncloak.warehouse.tables.columns import POST
from uncloak.warehouse.tables.crawl import POSTS, REJECTS
from uncloak.warehouse.tables.review import REVIEWS


def expire(warehouse: Warehouse, before: datetime) -> Counter[str]:
    """Remove the rejects, and the posts with all their rows, that last arrived before then. Reviewed posts stay."""
    old, removed = pl.col("ingested_at") < before, Counter[str]()
    posts = warehouse.scan(POSTS)
    expired = posts.filter(old).select(CONTENT)
    for keepers in (posts.filter(~old, pl.col("revision") > 1), warehouse.scan(REVIEWS)):
        expired = expired.join(keepers, on=POST, how="anti")
    if len(revisions := expired.collect()):
        add_tombstones(warehouse, revisions, CONTENT)
        removed = remove_rows(warehouse, revisions.select(POST))
    if len(rejects := warehouse.scan(REJECTS).filter(old).select(REJECT).collect()):
        add_tombstones(warehouse, rejects, REJECT)
        removed[REJECTS.name] = warehouse.delete(REJECTS.name, lambda rows: rows.filter(old))
    return removed
