"""Fills a warehouse without models."""

import os
import shutil
from datetime import UTC, datetime, timedelta
from itertools import count

import polars as pl
import pytest

from uncloak.warehouse.crawl.ingest import Counts, commit
from uncloak.warehouse.crawl.parse import ReadOptions
from uncloak.warehouse.crawl.staging import Reader, stage_files
from uncloak.warehouse.files.profiles import BUILT_IN
from uncloak.warehouse.storage import store
from uncloak.warehouse.tables.crawl import POSTS
from uncloak.warehouse.tables.scores import SCORES

_clock = count(1)


def write(path, content):
    """Write a file, with a later modification time than any before."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    os.utime(path, (0, next(_clock)))
    return path


def stage(warehouse, *paths, route=lambda text, tag: tag or "xx", **options):
    """Parse the files into batches. Raises the error of one that fails."""
    reader = Reader(ReadOptions(**options), BUILT_IN, UTC, route, warehouse.home.inbox)
    staged, errors = stage_files(paths, reader, warehouse.home.run_scratch)
    for error in errors.values():
        raise error
    return staged


def ingest(warehouse, *paths, **options):
    """Ingest the files in one run, and sum their counts."""
    staged = stage(warehouse, *paths, **options)
    with warehouse.lock():
        counts = [count for batch in staged for count in commit(warehouse, batch, "run")]
    shutil.rmtree(warehouse.home.run_scratch)
    return sum(counts, Counts())


def deliver(warehouse, path, content=None, **options):
    """Write `content` to `path` and ingest it."""
    return ingest(warehouse, path if content is None else write(path, content), **options)


def score(warehouse, model, version, verdicts):
    """Give the latest revision of each post id in `verdicts` a row with those values."""
    posts = {post["post_id"]: post for post in warehouse.scan(POSTS).sort("revision").collect().to_dicts()}
    row = {"model": model, "model_version": version, "status": "ok", "scored_at": datetime.now(UTC)}
    hashed = "content_hash" if model == "reclaim" else "input_hash"
    rows = (posts[key] | {"input_hash": posts[key][hashed]} | row | values for key, values in verdicts.items())
    with warehouse.lock():
        warehouse.append(SCORES, SCORES.from_rows(rows))


def day_of_posts(warehouse, days_ago, threads, run_id=None, **of_flagged):
    """Store and score posts as a run did so many days ago. `threads` maps (source, thread) to (flags, posts)."""
    at, posts, verdicts = datetime.now(UTC) - timedelta(days_ago), [], {}
    for (source, thread), (flags, size) in threads.items():
        for number in range(size):
            post_id = f"p{next(_clock)}"
            posts.append({"id": post_id, "source": source, "thread": thread, "text": f"帖{post_id}", "created_at": at})
            verdict = {"score": 0.9, "flagged": True} | of_flagged if number < flags else {"score": 0, "flagged": False}
            verdicts[post_id] = verdict | {"scored_at": at, "run_id": run_id or str(at)}
    deliver(warehouse, warehouse.home.inbox / f"{post_id}.csv", pl.DataFrame(posts).write_csv(), lang="zh")
    score(warehouse, "zh-hate", 1, verdicts)
    return list(verdicts)


def stored(warehouse, *columns, spec=POSTS):
    return warehouse.scan(spec).select(columns).collect().rows()


@pytest.fixture(autouse=True)
def no_grace(monkeypatch):
    """Import this where no reader runs beside a rewrite."""
    monkeypatch.setattr(store, "GRACE_SECONDS", 0)
