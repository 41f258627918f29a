"""Expires old posts, rejects and trials."""

from collections import Counter
from datetime import datetime

import polars as pl

from uncloak.warehouse.crawl.tombstones import CONTENT, REJECT, add_tombstones, remove_rows
from uncloak.warehouse.storage.store import Warehouse
from uncloak.warehouse.tables.columns import POST
from uncloak.warehouse.tables.crawl import POSTS, REJECTS
from uncloak.warehouse.tables.review import REVIEWS
from uncloak.warehouse.tables.scores import SCORES


def expire(warehouse: Warehouse, before: datetime) -> Counter[str]:
    """Delete the posts that last arrived before then, unless reviewed, and rejects and trials of that age."""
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
    old_trial = pl.col("trial") & (pl.col("scored_at") < before)
    if warehouse.scan(SCORES).select(old_trial.any()).collect().item():
        removed[SCORES.name] += warehouse.delete(SCORES.name, lambda rows: rows.filter(old_trial))
    return removed
