"""Measures the report's ranking of threads, and the alerts that reach a webhook on loopback, on SCCD as ten nights.

    python benchmarks/moderation/threads_and_spikes.py FOLDER

Two more nights repeat ordinary ones, each with a planted thread of 50 posts. The first has 40 of SCCD's own abusive
comments, drawn at random, and the second 40 model-written insults. No post is reviewed.
"""

import argparse
import json
import os
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread

import polars as pl
from sccd_nights import NIGHTS, comments, score_nights, write_exports
from scipy.stats import spearmanr

from uncloak.flows.commands.arguments import start
from uncloak.warehouse.scores.report_figures import FEWEST_FLAGS, ReportFigures
from uncloak.warehouse.scores.report_posts import ReportPosts
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.storage.store import Warehouse

INSULTS = [
    "就是个废物",
    "脑子进水了吧",
    "真不要脸，赶紧滚",
    "这种垃圾也配发言",
    "蠢得跟猪一样",
    "看着就恶心",
    "怎么还不去死",
    "一家子都没教养",
    "纯纯的傻逼",
    "别出来丢人现眼了",
]
PILE_ON = [whom + insult for whom in ("你", "博主", "楼主", "这人") for insult in INSULTS]
messages: list[str] = []


class Webhook(BaseHTTPRequestHandler):
    """Keeps each alert in `messages`."""

    def do_POST(self) -> None:
        """Take one alert."""
        messages.append(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["message"])
        self.send_response(200)
        self.end_headers()


def print_correlations(posts: pl.DataFrame, settings: Settings) -> None:
    """Print how the ranking of the threads agrees with their shares of comments that are labelled abusive."""
    scored = ReportPosts(Warehouse(settings.home), settings.zone)
    ranked = ReportFigures(scored).ranked("thread", scored.start - timedelta(days=NIGHTS))
    labelled = posts.group_by("half", thread_key=pl.struct("source", "thread").hash())
    shares = labelled.agg(share=(pl.col("verdict") == "hateful").mean()).join(ranked, on="thread_key")
    for (half,), threads in shares.partition_by("half", as_dict=True).items():
        for which, rows in (("all", threads), ("listable", threads.filter(pl.col("flags") >= FEWEST_FLAGS))):
            correlation = spearmanr(rows["abuse"], rows["share"]).statistic
            print(f"Half {half}, {which} {len(rows)} threads: Spearman {correlation:.3f}")


def with_pile_on(posts: pl.DataFrame, repeated: int, abuse: list[str]) -> pl.DataFrame:
    """One night's comments again, ten nights later, and a thread of these abusive comments and ten harmless ones."""
    again = posts.filter(night=repeated).with_columns(
        pl.col("id") + "-again", pl.col("night") + NIGHTS, pl.col("created_at") + timedelta(days=NIGHTS)
    )
    texts = [*abuse, *posts.filter(verdict="harmless")["text"].sample(10, seed=0)]
    thread = again.sample(len(texts), seed=0).with_columns(
        pl.col("id") + "-planted", text=pl.Series(texts), thread=pl.lit(f"pile-on-{repeated}")
    )
    return pl.concat([again, thread])


def main() -> None:
    """Score the nights with alerts on, and print what arrives."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder.resolve()
    webhook = HTTPServer(("127.0.0.1", 0), Webhook)
    Thread(target=webhook.serve_forever, daemon=True).start()
    os.environ.update(UNCLOAK_HOME=str(folder / "home"), UNCLOAK_ALERTS=f"json://127.0.0.1:{webhook.server_port}")
    settings = start()
    posts = comments(settings, datetime.now(UTC) - timedelta(days=2))
    real_abuse = posts.filter(verdict="hateful", half="report")["text"].sample(len(PILE_ON), seed=0).to_list()
    nights = pl.concat([posts, with_pile_on(posts, 1, real_abuse), with_pile_on(posts, 2, PILE_ON)])
    for number, export in enumerate(write_exports(nights, folder / "exports"), 1):
        score_nights([export], settings)
        print(f"Night {number}: {len(messages)} alerts", *messages, sep="\n", flush=True)
        messages.clear()
        if number == NIGHTS:
            print_correlations(posts, settings)


if __name__ == "__main__":
    main()
