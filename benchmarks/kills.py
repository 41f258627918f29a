"""Kills `uncloak score` again and again under a reader's eyes, then compares its tables with an unbroken run's.

    python benchmarks/kills.py --posts 100000

Most of a short run is imports, where a kill proves nothing. So each kill waits for a stage to begin, and then for a
random time. What the tables hold afterwards says where it landed.
"""

import argparse
import os
import random
import shutil
import tempfile
import threading
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq
from polars.testing import assert_frame_equal
from rig import Rig

from uncloak.tasks.servers.environment import configure
from uncloak.warehouse.home import Home
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.storage.store import Warehouse
from uncloak.warehouse.tables.crawl import INGESTS, POSTS
from uncloak.warehouse.tables.scores import SCORES

RUN_BEGUN = "warehouse/nights/*"
"""Every run writes this file first. It marks the last stage, compaction and the report, once all posts are scored."""
# A new file that marks the start of a stage, the longest wait after it in seconds, and the number of kills.
AIMS = (
    ("staging/run/*.posts", 1.0, 4),
    ("warehouse/posts/*", 0.05, 2),
    ("warehouse/scores/*", 0.8, 10),
    (RUN_BEGUN, 0.25, 4),
)
LINEAGE = ["file", "ingested_at", "scored_at", "run_id"]


class Reader(threading.Thread):
    """Lists the tables' folders and reads each new file to its end, as a user's query would."""

    def __init__(self, root: Path) -> None:
        super().__init__(daemon=True)
        self.root, self.stop = root, threading.Event()
        self.read: set[Path] = set()
        self.partial: list[str] = []

    def run(self) -> None:
        while not self.stop.wait(0.02):
            for file in set(self.root.glob("*/*")) - self.read:
                self.read.add(file)
                try:
                    pq.ParquetFile(file).read()
                except FileNotFoundError:
                    pass  # Compacted since the listing.
                except (OSError, ValueError) as error:
                    self.partial.append(f"{file}: {error}")


def appeared(home: Path, marker: str, since: float, posts: int) -> bool:
    """Whether the stage of this marker has begun since the given time."""
    try:
        if marker == RUN_BEGUN:
            scored = sum(pq.read_metadata(file).num_rows for file in home.glob("warehouse/scores/*.parquet"))
            if scored < posts:
                return False
        return any(file.stat().st_mtime > since for file in home.glob(marker))
    except FileNotFoundError:
        return False


def kill(rig: Rig, markers: list[str], delay: float, posts: int) -> bool:
    """Start a run, and kill it `delay` seconds after any of the markers appears. False if it ended first."""
    began, run = time.time(), rig.start("uncloak", "score")
    while run.poll() is None and not any(appeared(rig.home, marker, began, posts) for marker in markers):
        time.sleep(0.01)
    time.sleep(delay)
    if alive := run.poll() is None:
        run.kill()
    run.wait()
    return alive


def stage(warehouse: Warehouse, posts: int, compacted: int) -> str:
    """The stage that a killed run had reached, by what its tables hold."""
    if not warehouse.files(INGESTS):
        return "storing posts" if warehouse.files(POSTS) else "reading the file"
    if warehouse.scan(SCORES).select(pl.len()).collect().item() < posts:
        return "scoring"
    return "compacting" if len(warehouse.files(SCORES)) > compacted else "reporting"


def main(posts: int, folder: Path) -> None:
    """Run the experiment in `folder`, and print where the kills landed and how the tables compare."""
    unbroken, broken = Rig(folder / "unbroken"), Rig(folder / "broken")
    os.environ.pop("PREFECT_API_URL", None)
    configure(replace(Settings.from_env(), home=Home(folder)))
    for rig in (unbroken, broken):  # One Prefect server for all the runs. bf16 would add rounding noise of its own.
        rig.environment |= {"PREFECT_API_URL": os.environ["PREFECT_API_URL"], "UNCLOAK_PRECISION": "fp32"}
    unbroken.run(*unbroken.training)
    shutil.copytree(unbroken.home / "mlflow", broken.home / "mlflow")
    shutil.copy(unbroken.deliver(posts), broken.inbox)
    unbroken.run("uncloak", "score")

    expected, found = Warehouse(Home(unbroken.home)), Warehouse(Home(broken.home))
    reader = Reader(found.root)
    landed: Counter[str] = Counter()
    reader.start()
    for place, (_, longest, kills) in enumerate(AIMS):
        markers = [marker for marker, _, _ in AIMS[place:]]  # If a stage is over already, the next one will do.
        for _ in range(kills):
            if kill(broken, markers, random.uniform(0, longest), posts):
                landed[stage(found, posts, len(expected.files(SCORES)))] += 1
    broken.run("uncloak", "score")
    reader.stop.set()
    reader.join()

    print(f"{landed.total()} kills: {', '.join(f'{count} while {name}' for name, count in landed.items())}")
    print(f"The reader met {len(reader.read)} files, {len(reader.partial)} of them partial")
    assert not reader.partial, reader.partial
    for spec in (POSTS, SCORES):
        left, right = (
            each.scan(spec).drop(LINEAGE, strict=False).sort(spec.key).collect() for each in (found, expected)
        )
        assert_frame_equal(left, right, rel_tol=0, abs_tol=1e-5)
        print(f"{spec.name}: the same {len(left):,} rows{'' if left.equals(right) else ', scores within 0.00001'}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--posts", type=int, default=100_000)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary:
        main(parser.parse_args().posts, Path(temporary))
