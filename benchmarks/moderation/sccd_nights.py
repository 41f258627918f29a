"""Lays SCCD's Weibo threads out as ten nights of export files, and scores them night by night into a new home.

    python benchmarks/moderation/sccd_nights.py FOLDER

FOLDER gets `exports/`, with a file for each night, `labels.csv`, which `uncloak review import` reads, and `home/`.
SCCD gives each comment's minutes since its thread began. When a thread began, and the addresses, are made up.
"""

import argparse
import os
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq

from uncloak.flows.commands.arguments import start
from uncloak.warehouse.datasets.downloads import fetch
from uncloak.warehouse.fingerprint import text_fingerprint
from uncloak.warehouse.settings import Settings

NIGHTS = 10
MINUTES_A_DAY = 24 * 60
EXPORTED = ["id", "source", "text", "author", "thread", "parent", "created_at", "url"]


def comments(settings: Settings, end: datetime) -> pl.DataFrame:
    """SCCD's comments, written in the ten days before `end`.

    Beside the columns of an export, each has its `night` from 1, its `verdict`, and its `half` in the outside suite.
    """
    rows = pl.read_csv(fetch("sccd", "datas/SCCD/train.csv", settings), infer_schema=False)
    period = NIGHTS * MINUTES_A_DAY
    # A thread's half is this number's last bit. Comments that come after the last night start again at the first.
    drawn = pl.col("post_id").map_elements(lambda thread: int(text_fingerprint(thread), 16) % (2 * period), pl.Int64)
    minute = (drawn // 2 + pl.col("comment_time").cast(pl.Float64).fill_null(0).cast(pl.Int64)) % period
    laid_out = rows.unique("comment_id", keep="first").select(
        id="comment_id",
        source=pl.lit("weibo"),
        text="comment_content",
        author="user_id",
        thread="post_id",
        parent="to_id",
        created_at=end - timedelta(days=NIGHTS) + pl.duration(minutes=minute),
        url=pl.format("https://weibo.example/{}#{}", "post_id", "comment_id"),
        night=minute // MINUTES_A_DAY + 1,
        verdict=pl.col("label").replace_strict({"CB": "hateful", "Non-CB": "harmless"}),
        half=(drawn % 2).replace_strict({0: "choose", 1: "report"}),
    )
    return laid_out.sort("created_at", "id")


def write_exports(posts: pl.DataFrame, folder: Path) -> list[Path]:
    """Write a CSV file for each night, and return them in order."""
    folder.mkdir(parents=True)
    for (night,), of_night in posts.partition_by("night", as_dict=True).items():
        of_night.select(EXPORTED).write_csv(folder / f"night-{night:02}.csv")
    return sorted(folder.iterdir())


def let_a_day_pass(settings: Settings) -> None:
    """Move every time that uncloak recorded back by a day, so that the next run is the next night."""
    recorded = pl.selectors.datetime() - pl.selectors.by_name("created_at", require_all=False)
    for file in settings.home.warehouse.glob("*/*.parquet"):
        table = pq.read_table(file)
        earlier = pl.DataFrame(table).with_columns(recorded - timedelta(days=1))
        pq.write_table(earlier.to_arrow().cast(table.schema), file)


def score_nights(exports: list[Path], settings: Settings) -> None:
    """Drop each file into the inbox and run the nightly flow, a day after the one before."""
    from uncloak.flows.score import score_posts  # Prefect reads its settings when it is imported.

    settings.inbox.mkdir(parents=True, exist_ok=True)
    for export in exports:
        let_a_day_pass(settings)
        shutil.copy(export, settings.inbox)
        score_posts()


def main() -> None:
    """Write the exports and the labels, and score the exports."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder.resolve()
    os.environ["UNCLOAK_HOME"] = str(folder / "home")
    settings = start()
    posts = comments(settings, datetime.now(UTC).replace(second=0, microsecond=0))
    exports = write_exports(posts, folder / "exports")
    posts.select("id", "verdict", "thread", "night", "half").write_csv(folder / "labels.csv")
    score_nights(exports, settings)


if __name__ == "__main__":
    main()
