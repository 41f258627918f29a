"""Fills a warehouse without models."""

import os
from datetime import UTC, datetime
from itertools import count

import pytest

from uncloak.warehouse.crawl import ingest
from uncloak.warehouse.crawl.parse import ReadOptions
from uncloak.warehouse.storage import store
from uncloak.warehouse.tables.crawl import POSTS
from uncloak.warehouse.tables.scores import SCORES

_clock = count(1)


def deliver(warehouse, path, content=None, **options):
    """Write `content` to `path` and ingest it."""
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        os.utime(path, (0, next(_clock)))
    with warehouse.lock():
        staged = ingest.stage(warehouse, path, ReadOptions(**options), UTC, lambda _: "xx")
        return ingest.commit(warehouse, staged, "run")


def score(warehouse, model, version, verdicts):
    """Give the latest revision of each post id in `verdicts` a row with those values."""
    posts = {post["post_id"]: post for post in warehouse.scan(POSTS).sort("revision").collect().to_dicts()}
    row = {"model": model, "model_version": version, "status": "ok", "scored_at": datetime.now(UTC)}
    hashed = "content_hash" if model == "reclaim" else "input_hash"
    rows = (posts[key] | {"input_hash": posts[key][hashed]} | row | values for key, values in verdicts.items())
    with warehouse.lock():
        warehouse.append(SCORES, SCORES.from_rows(rows))


def stored(warehouse, *columns, spec=POSTS):
    return warehouse.scan(spec).select(columns).collect().rows()


@pytest.fixture(autouse=True)
def no_grace(monkeypatch):
    """Import this where no reader runs beside a rewrite."""
    monkeypatch.setattr(store, "GRACE_SECONDS", 0)
