"""Measures ingest alone: CPU time per post and peak memory, for a new file and for the same file once it has grown.

python benchmarks/ingest.py [POSTS] [csv|jsonl|json|parquet]
"""

import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC
from multiprocessing import get_context
from pathlib import Path

import polars as pl

from uncloak.features.lang.routing import route
from uncloak.warehouse.crawl.ingest import commit
from uncloak.warehouse.crawl.parse import ReadOptions
from uncloak.warehouse.crawl.staging import Reader, stage_files
from uncloak.warehouse.datasets.corpora import load_corpus
from uncloak.warehouse.files.profiles import BUILT_IN
from uncloak.warehouse.home import Home
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.storage.store import Warehouse


def write_comments(file: Path, posts: int) -> None:
    """COLD's posts, made distinct, in the shape of MediaCrawler's comments."""
    texts = pl.Series([example.text for example in load_corpus("cold", Settings.from_env())])
    number = pl.int_range(posts, eager=True)
    rows = pl.DataFrame(
        {
            "comment_id": number + 4_900_000_000_000_000,
            "create_time": number + 1_772_352_000,
            "note_id": number // 50,
            "content": texts.gather(number % len(texts)) + number.cast(pl.String),
        }
    )
    getattr(rows, f"write_{file.suffix[1:].replace('jsonl', 'ndjson')}")(file)


def measure(file: Path) -> str:
    """Ingest the file into a home beside it, and describe the cost."""
    home, started = Home(file.parent), time.process_time()
    warehouse = Warehouse(home)
    reader = Reader(ReadOptions(), BUILT_IN, UTC, route, home.inbox, with_former=False)
    (batch,), _ = stage_files([file], reader, home.run_scratch)
    with warehouse.lock():
        (counts,) = commit(warehouse, batch, "run")
    micros = 1e6 * (time.process_time() - started) / counts.rows
    return f"{counts}: {micros:.1f} µs of CPU a row, peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MB"


if __name__ == "__main__":
    posts, kind = int(sys.argv[1]) if sys.argv[1:] else 100_000, sys.argv[2] if sys.argv[2:] else "csv"
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh,
    ):
        for size in (posts, posts + 1000):
            fresh.submit(write_comments, file := Path(folder, f"comments.{kind}"), size).result()
            print(fresh.submit(measure, file).result())
