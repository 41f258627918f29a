"""The current verdicts of the last weeks, in a few dozen bytes per post: what the report and review sheets start from.

`current_verdicts` carries text and spans through its joins. Here a post is a 64-bit key until it is to be shown.
"""

from datetime import UTC, datetime, timedelta
from functools import cached_property

import polars as pl

from uncloak.warehouse.current import current_verdicts, tenures
from uncloak.warehouse.storage.spec import TableSpec
from uncloak.warehouse.storage.store import Warehouse, shares
from uncloak.warehouse.tables.columns import POST
from uncloak.warehouse.tables.crawl import POSTS
from uncloak.warehouse.tables.scores import SCORES

DAYS = 30
KEY = pl.struct(*POST, "input_hash").hash().alias("key")
VERSION = ["model", "model_version"]

_SINCE, _REVISION = pl.col("since"), pl.col("revision")


class Recent:
    """The posts that arrived in the `DAYS` days up to the last arrival."""

    def __init__(self, warehouse: Warehouse) -> None:
        self.warehouse = warehouse
        last = warehouse.scan(POSTS).select(pl.col("ingested_at").max()).collect().item()
        start = (last or datetime.now(UTC)) - timedelta(days=DAYS)
        self._posts = warehouse.scan(POSTS).filter(pl.col("ingested_at") >= start)
        self.scores = warehouse.scan(SCORES).filter(pl.col("scored_at") >= start)
        """Of every model and version."""
        self._versions = (
            tenures(warehouse)
            .with_columns(age=_SINCE.rank("ordinal", descending=True).over("model").cast(pl.Int16) - 1)
            .with_columns(slot=pl.col("model").rank("dense").cast(pl.UInt8))
            .select(*VERSION, "age", "slot")
            .collect()
        )

    @cached_property
    def runs(self) -> pl.DataFrame:
        """When each run wrote its first score."""
        return self.scores.group_by("run_id").agg(began=pl.col("scored_at").min()).collect(engine="streaming")

    @cached_property
    def verdicts(self) -> pl.DataFrame:
        """A row per post that the models in production have seen, with a null `score` if none could read it.

        `arrived` is when the run that first scored it began, `posted` falls back on its arrival, `text_key` is shared
        by copies, and `by_champion` is false while it waits for a new champion.
        """
        rows = (
            self.scores.join(self._versions.lazy(), on=VERSION)
            .join(self.runs.lazy(), on="run_id")
            .select(KEY, "slot", "age", "score", "flagged", "began")
            .collect(engine="streaming")
        )
        posts = self._current_posts().collect(engine="streaming")
        return pl.concat(
            posts.filter(share).join(_decided(rows.filter(share)), on="key") for share in shares("key", len(rows))
        )

    def champions_scores(self) -> pl.LazyFrame:
        return self.scores.join(self._versions.filter(age=0).lazy(), on=VERSION, how="semi")

    def in_full(self, chosen: pl.DataFrame) -> pl.DataFrame:
        """Some rows of `verdicts`, in their order, with the columns of `current_verdicts`."""
        ids = self._posts.filter(KEY.is_in(chosen["key"].implode())).select("post_id").collect(engine="streaming")
        full = current_verdicts(_Some(self.warehouse, ids["post_id"])).with_columns(KEY).collect(engine="streaming")
        return chosen.drop("lang", "score", "flagged").join(full, on="key", maintain_order="left")

    def _current_posts(self) -> pl.LazyFrame:
        replaced = self._posts.filter(_REVISION > 1).select(*POST, _REVISION - 1)
        return self._posts.join(replaced, on=[*POST, "revision"], how="anti").select(
            KEY,
            pl.col("lang").cast(pl.Categorical),
            text_key=pl.col("input_hash").hash(),
            posted=pl.min_horizontal("created_at", "ingested_at"),
        )


def _decided(rows: pl.DataFrame) -> pl.DataFrame:
    if rows["age"].max():  # Of each model, the latest champion that scored the post.
        rows = rows.with_columns(pl.col("began").min().over("key"))
        rows = rows.sort(pl.col("score").is_null(), "age").unique(["key", "slot"], keep="first")
    posts = (
        rows.with_columns(of_flag=pl.when("flagged").then("score"))
        .group_by("key")
        .agg(pl.col("of_flag", "score", "flagged", "age").max(), arrived=pl.col("began").min())
    )
    return posts.select(
        "key", "flagged", "arrived", score=pl.coalesce("of_flag", "score"), by_champion=pl.col("age") == 0
    )


class _Some(Warehouse):
    """A view of the posts with these ids, so that only they go through the joins."""

    def __init__(self, warehouse: Warehouse, ids: pl.Series) -> None:
        super().__init__(warehouse.home)
        self._ids = ids

    def scan(self, spec: TableSpec) -> pl.LazyFrame:
        rows = super().scan(spec)
        return rows.filter(pl.col("post_id").is_in(self._ids.implode())) if "post_id" in spec.key else rows
