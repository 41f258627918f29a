"""The current verdicts of the last weeks, in a few dozen bytes per post: what the report and review sheets start from.

`current_verdicts` carries text and spans through its joins. Here a post is a 64-bit key until it is to be shown.
"""

from datetime import UTC, datetime, timedelta
from functools import cached_property

import polars as pl

from uncloak.warehouse.current import (
    LIFTS,
    OVERRULED,
    RANKING,
    current_posts,
    current_verdicts,
    eligible_scores,
    overruling_reviews,
    strongest_first,
    with_reviews,
    with_slur_uses,
)
from uncloak.warehouse.records import KINDS
from uncloak.warehouse.storage.spec import TableSpec
from uncloak.warehouse.storage.store import Warehouse, shares
from uncloak.warehouse.tables.columns import INPUT, POST
from uncloak.warehouse.tables.crawl import POSTS
from uncloak.warehouse.tables.review import REVIEWS

DAYS = 30
KEY = pl.struct(INPUT).hash().alias("key")
TEXT_KEY = pl.col("input_hash").hash().alias("text_key")
POSTED = pl.min_horizontal("created_at", "ingested_at")
"""When a post was written. Its arrival stands in for a time that is absent, or in the future."""
GRAVITY = pl.col("kind").cast(pl.String).cast(pl.Enum(KINDS))
"""Sorts the gravest kind of abuse first."""

_REVISION, _QUOTE = pl.col("revision"), pl.element().struct


class Recent:
    """The posts that arrived in the `days` days up to the last arrival."""

    def __init__(self, warehouse: Warehouse, days: int = DAYS) -> None:
        self.warehouse = warehouse
        last = warehouse.scan(POSTS).select(pl.col("ingested_at").max()).collect().item()
        start = (last or datetime.now(UTC)) - timedelta(days=days)
        self.posts = warehouse.scan(POSTS).filter(pl.col("ingested_at") >= start)
        """Their revisions."""
        self.scores = eligible_scores(warehouse).filter(pl.col("scored_at") >= start)
        """The rows of present and past champions."""

    @cached_property
    def runs(self) -> pl.DataFrame:
        """When each run wrote its first score."""
        return self.scores.group_by("run_id").agg(began=pl.col("scored_at").min()).collect(engine="streaming")

    @cached_property
    def verdicts(self) -> pl.DataFrame:
        """A row per post that the models in production have seen, with a null `score` if none could read it.

        `status`, `flagged`, `model_flagged`, `kind` and `review` are those of `current_verdicts`, and `lifted` is
        whether it gives a reason. `arrived` is when the run that first scored it began, `posted` falls back on its
        arrival, `text_key` is shared by copies, `by_champion` is false while it waits for a new champion, and
        `quoted_score` is the highest score among its flagged quoted parts.
        """
        flagged_quotes = pl.col("quoted").list.eval(pl.when(_QUOTE.field("flagged")).then(_QUOTE.field("score")))
        rows = (
            self.scores.join(self.runs.lazy(), on="run_id")
            .select(KEY, *RANKING, "status", "kind", "rests_on", "began", quoted_score=flagged_quotes.list.max())
            .with_columns(pl.col("model", "status", "kind").cast(pl.Categorical))
            .collect(engine="streaming")
        )
        posts = self._current_posts().collect(engine="streaming")
        chunks = (
            posts.filter(share).join(_decided(rows.filter(share)), on="key") for share in shares("key", len(rows))
        )
        return pl.concat(chunks).with_columns(**OVERRULED).drop("review_kind", "rests_on", "harmless_slurs")

    def champions_scores(self) -> pl.LazyFrame:
        """The rows of the present champions."""
        return self.scores.filter(age=0)

    def in_full(self, chosen: pl.DataFrame) -> pl.DataFrame:
        """Some rows of `verdicts`, in their order, with the columns of `current_verdicts`."""
        ids = self.posts.filter(KEY.is_in(chosen["key"].implode())).select("post_id").collect(engine="streaming")
        full = current_verdicts(SomePosts(self.warehouse, ids["post_id"])).with_columns(KEY).collect(engine="streaming")
        return chosen.select("key", pl.exclude(full.columns)).join(full, on="key", maintain_order="left")

    def _current_posts(self) -> pl.LazyFrame:
        replaced = self.posts.filter(_REVISION > 1).select(*POST, _REVISION - 1)
        current = self.posts.join(replaced, on=[*POST, "revision"], how="anti")
        return with_reviews(with_slur_uses(current, self.scores), overruling_reviews(self.warehouse)).select(
            KEY,
            pl.col("lang", "review", "review_kind").cast(pl.Categorical),
            "review_groups",
            "harmless_slurs",
            TEXT_KEY,
            posted=POSTED,
        )


def flagged_by_run(warehouse: Warehouse, run_id: str) -> int:
    """How many of the posts that one run scored are flagged by a row of that run that decides, and is not lifted."""
    scores, of_run = eligible_scores(warehouse), pl.col("run_id") == run_id
    keys = scores.filter("flagged", of_run).select(KEY).collect(engine="streaming")["key"]
    rows = scores.select(KEY, *RANKING, "rests_on", of_run=of_run).filter(pl.col("key").is_in(keys.implode()))
    deciding = strongest_first(rows.collect(engine="streaming").lazy(), ["key"]).unique("key", keep="first")
    uses = with_slur_uses(current_posts(warehouse), scores).drop_nulls("reclaimed").select(KEY, "harmless_slurs")
    with_uses = deciding.join(uses.collect(engine="streaming").lazy(), on="key", how="left")
    return len(with_uses.filter("flagged", "of_run", ~LIFTS).collect())


def _decided(rows: pl.DataFrame) -> pl.DataFrame:
    """Each post's deciding row. Its first score dates it, not an earlier run that had no model for its language."""
    began = pl.coalesce(pl.when("ok").then("began").min().over("key"), pl.col("began").min().over("key"))
    ranked = strongest_first(rows.lazy().with_columns(began), ["key"])
    posts = ranked.group_by("key").agg(
        pl.col("status", "score", "flagged", "kind", "rests_on", "quoted_score").first(),
        arrived=pl.col("began").first(),
        by_champion=pl.col("age").first() == 0,
    )
    return posts.collect()


class SomePosts(Warehouse):
    """A view of the posts with these ids, so that only they go through the joins."""

    def __init__(self, warehouse: Warehouse, ids: pl.Series) -> None:
        super().__init__(warehouse.home)
        self._ids = ids

    def scan(self, spec: TableSpec) -> pl.LazyFrame:
        rows = super().scan(spec)
        if "post_id" not in spec.key or spec is REVIEWS:  # A review also covers other posts with its text.
            return rows
        return rows.filter(pl.col("post_id").is_in(self._ids.implode()))
