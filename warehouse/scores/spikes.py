"""Finds spikes: more flags among the new posts of a source, of a thread or against a group than earlier days explain.

Flags come in bursts, so they vary more than a binomial count does. The test is beta-binomial: each day, or each thread
on each day, has a flag rate of its own, and earlier days say how far those rates spread.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal

import numpy as np
import polars as pl

from uncloak.warehouse.scores.recent_verdicts import DAYS
from uncloak.warehouse.scores.report_posts import ReportPosts

FEWEST_FLAGS = 10
CHANCE = {"source": 0.01, "thread": 0.1, "group": 0.0003}
"""The test's level, which all sources of a day share, and so on. On real threads the model overstates the tail of their
rates and understates that of groups, so the levels differ."""
LEAST_SPREAD, ASSUMED_SPREAD, ASSUMED_DAYS = 0.25, 0.5, 2
"""The standard deviation of the rates' log odds: at least the first, and as if so many more days had the second."""

Subject = Literal["source", "thread", "group"]


@dataclass(frozen=True)
class Spike:
    """So many of so many new posts are flagged, where a share of `usual` was on earlier days."""

    subject: Subject
    name: str
    """The source or the group. For a thread it is the source."""
    flags: int
    posts: int
    usual: float
    worst_post: dict[str, Any] | None = None
    """For a thread, that row of `current_verdicts`."""


def find_spikes(posts: ReportPosts) -> list[Spike]:
    """The spikes among the new posts. On a home's first day, those of the last run stand against the runs before."""
    read = posts.scored.filter("by_champion", pl.col("model_flagged").is_not_null())
    is_first_day = read.select(posts.is_new.all()).collect().item()
    since = posts.latest if is_first_day and posts.latest else posts.start
    is_new = pl.col("arrived") >= since
    # Moderators have seen more of the earlier posts than of the new, so a review counts only to clear a new one.
    flagged, by_model = pl.col("flagged"), pl.col("model_flagged")
    flags = pl.when(is_new | pl.col("review").is_null()).then(flagged & by_model).otherwise(by_model)
    read = read.with_columns(day=pl.when(~is_new).then(posts.day_of_posting), flags=flags)

    counts = {"posts": pl.len(), "flags": pl.col("flags").sum()}
    source = pl.col("source").cast(pl.String).alias("name")
    in_threads = read.drop_nulls("thread_key")
    sources = outliers(read.group_by(source, "day").agg(**counts).collect(), CHANCE["source"])
    threads = outliers(in_threads.group_by(source, "day", "thread_key").agg(**counts).collect(), CHANCE["thread"])
    groups = outliers(_group_counts(posts, read), CHANCE["group"])
    return [*_spikes("source", sources), *_thread_spikes(posts, threads, since), *_spikes("group", groups)]


def outliers(counts: pl.DataFrame, level: float) -> pl.DataFrame:
    """The new rows of `counts` that have too many `flags` for their `posts`, with their `usual` rate, most flags first.

    A new row has a null `day`. It is compared with the earlier rows that have the same `name`.
    """
    is_new = pl.col("day").is_null()
    new, earlier = counts.filter(is_new), counts.filter(~is_new).partition_by("name", as_dict=True)
    candidates = new.filter(pl.col("flags") >= FEWEST_FLAGS).with_columns(usual=0.0)
    tests = len(new.filter(pl.col("posts") >= FEWEST_FLAGS))
    found = [candidates.clear()]
    for name, rows in candidates.partition_by("name", as_dict=True).items():
        if name in earlier:
            from scipy.stats import betabinom  # Slow to import, and a small crawl does not need it.

            usual, alpha, beta = _fit_beta(earlier[name])
            chance = betabinom.cdf(rows["posts"] - rows["flags"], rows["posts"], beta, alpha)  # Of so few unflagged.
            found.append(rows.filter(chance < level / tests).with_columns(usual=usual))
    return pl.concat(found).sort("flags", "name", descending=True)


def _fit_beta(earlier: pl.DataFrame) -> tuple[float, float, float]:
    """The mean and the two parameters of the beta distribution of these rows' rates, by the method of moments."""
    posts, flags = (earlier[column].to_numpy().astype(float) for column in ("posts", "flags"))
    total, freedom = posts.sum(), len(posts) - 1
    usual = (flags.sum() + 0.5) / (total + 1)
    binomial = usual * (1 - usual)
    excess = np.sum(posts * (flags / posts - usual) ** 2) - freedom * binomial
    measured = max(excess, 0) / max(total - np.sum(posts**2) / total - freedom, 1)
    between = (freedom * measured + ASSUMED_DAYS * (ASSUMED_SPREAD * binomial) ** 2) / (freedom + ASSUMED_DAYS)
    between = max(between, (LEAST_SPREAD * binomial) ** 2)
    variance = between + between / len(posts) + binomial / total  # The usual rate is itself uncertain.
    size = max(binomial / variance - 1, 1)
    return float(usual), usual * size, (1 - usual) * size


def _group_counts(posts: ReportPosts, read: pl.LazyFrame) -> pl.DataFrame:
    """For each group and day: the flagged posts that attack it, among all posts."""
    flagged = read.filter("flags")
    attacks = posts.models_groups(flagged, posts.start - timedelta(DAYS)).join(flagged.select("key", "day"), on="key")
    flags = attacks.group_by("day", name="group").agg(flags=pl.len()).collect(engine="streaming")
    days = read.group_by("day").agg(posts=pl.len()).collect().join(flags.select("name").unique(), how="cross")
    return days.join(flags, on=["day", "name"], how="left", nulls_equal=True).with_columns(pl.col("flags").fill_null(0))


def _spikes(subject: Subject, rows: pl.DataFrame) -> list[Spike]:
    return [Spike(subject, *row) for row in rows.select("name", "flags", "posts", "usual").rows()]


def _thread_spikes(posts: ReportPosts, rows: pl.DataFrame, since: datetime) -> list[Spike]:
    worst = posts.with_worst_post(rows, "thread", since).to_dicts() if len(rows) else []
    return [Spike("thread", post["name"], post["flags"], post["posts"], post["usual"], post) for post in worst]
