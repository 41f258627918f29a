"""Measures ingest from the inbox to the tables: many small files against one, and peak memory on long posts.

python benchmarks/inbox.py
"""

import gzip
import json
import os
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from uncloak.tasks.nightly.ingest import read_files, store_posts, unread_files
from uncloak.warehouse.crawl.inbox import input_files
from uncloak.warehouse.crawl.parse import ReadOptions
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.storage.store import Warehouse

CASES = [(1, 5000, 20), (5000, 1, 20), (1, 1000, 99_000)]
"""Files, posts in each, and characters in each post."""


def measure(files: int, posts: int, characters: int) -> str:
    """Write such an inbox, and ingest it."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ["UNCLOAK_HOME"] = folder
        settings, options = Settings.from_env(), ReadOptions()
        settings.inbox.mkdir()
        for file in range(files):
            with gzip.open(settings.inbox / f"{file}.jsonl.gz", "wt", 1, "utf-8") as lines:
                for number in range(file * posts, (file + 1) * posts):
                    post = {"id": number, "text": "天气很好" * (characters // 4) + str(number)}
                    print(json.dumps(post, ensure_ascii=False), file=lines)
        started = time.process_time()
        unread = unread_files(input_files([settings.inbox]), options, settings)
        staged, _ = read_files.fn(unread, options, settings, settings.home.run_scratch)
        with Warehouse(settings.home).lock():
            counts = store_posts.fn(staged, "run", settings)
    seconds, peak = time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    return f"{files} files, {counts.posts} posts of {characters} characters: {seconds:.1f} s of CPU, peak {peak} MB"


if __name__ == "__main__":
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
        for case in CASES:
            print(fresh.submit(measure, *case).result())
