"""The lock and the working folder of the one scoring run that is at work.

A run holds its own lock throughout, and the warehouse's only while it reads or commits, so other commands get a turn.
"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl

from uncloak.warehouse.home import Home
from uncloak.warehouse.storage.atomic import atomic
from uncloak.warehouse.storage.locks import is_held, waiting_lock
from uncloak.warehouse.storage.store import Warehouse
from uncloak.warehouse.tables.columns import POST

SHARD, SCORED = ".shard", ".scored"
"""The suffixes of the files that hold posts on their way to a model, and score rows on their way back."""


@contextmanager
def only_run(warehouse: Warehouse) -> Iterator[None]:
    """Wait for any other scoring run, then work in an empty folder that is removed afterwards."""
    folder = warehouse.home.run_scratch
    with waiting_lock(folder.with_suffix(".lock")):
        with warehouse.lock():
            shutil.rmtree(folder, ignore_errors=True)  # A killed run's.
            folder.mkdir()
        try:
            yield
        finally:
            with warehouse.lock():
                shutil.rmtree(folder, ignore_errors=True)


def is_running(home: Home) -> bool:
    """Whether a scoring run is at work."""
    return is_held(home.run_scratch.with_suffix(".lock"))


def forget_in_run(warehouse: Warehouse, posts: pl.DataFrame) -> None:
    """Take `posts` out of the shards of the run at work, or delete what a killed run left. Call it under the lock."""
    folder = warehouse.home.run_scratch
    if not is_running(warehouse.home):
        shutil.rmtree(folder, ignore_errors=True)
    for file in [*folder.glob(f"*{SHARD}"), *folder.glob(f"*{SCORED}")]:
        with atomic(file) as draft:
            pl.read_parquet(file, glob=False).join(posts, on=POST, how="anti").write_parquet(draft)
