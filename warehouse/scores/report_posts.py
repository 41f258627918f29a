"""The posts that a report or an alert is about: one day's new ones, and those of the weeks before."""

from datetime import UTC, date, datetime, time, timedelta
from typing import Literal
from zoneinfo import ZoneInfo

import polars as pl

from uncloak.warehouse.errors import UncloakError, unknown
from uncloak.warehouse.scores.recent_verdicts import DAYS, GRAVITY, KEY, Recent
from uncloak.warehouse.storage.store import Warehouse
from uncloak.warehouse.tables.review import HATEFUL

CERTAINTY = pl.coalesce((pl.col("review") == HATEFUL).cast(pl.Float64), pl.when("lifted").then(0.0), "score").alias(
    "certainty"
)
"""How likely a post is abusive: 1 or 0 by a moderator's verdict, 0 if its flag was lifted, or else its score."""

Collection = Literal["thread", "author"]

_ARRIVED = pl.col("arrived")


class ReportPosts:
    """The posts that were new on `day`, by default the last that has any, and in the `DAYS` days before.

    A post is new on the day when its first scoring run began. With `source`, only that source's posts count.
    """

    def __init__(self, warehouse: Warehouse, zone: ZoneInfo, day: date | None = None, source: str | None = None):
        self.warehouse, self.zone, self.source = warehouse, zone, source
        self.is_dated = day is not None
        today = datetime.now(zone).date()
        if day and not date(2000, 1, 1) <= day <= today:
            raise UncloakError(f"No post was new on {day}.")
        self.recent = Recent(warehouse, DAYS + (today - day).days + 1 if day else DAYS)
        verdicts = self.recent.verdicts.join(self._origins(), on="key")
        if source is not None:
            if source not in (sources := sorted(verdicts["source"].unique())):
                raise unknown("source", source, sources)
            verdicts = verdicts.filter(source=source)
        self.latest: datetime | None = verdicts.select(_ARRIVED.max()).item()
        """When the last run began that scored a new post."""
        self.day: date = day or (self.latest.astimezone(zone).date() if self.latest else today)
        self.start, self.end = (
            datetime.combine(self.day + timedelta(days), time(), zone).astimezone(UTC) for days in (0, 1)
        )
        self.is_new = self.start <= _ARRIVED
        self.verdicts = verdicts.filter(_ARRIVED.is_between(self.start - timedelta(DAYS), self.end, "left"))
        """The rows of `Recent.verdicts`, with `source`, and with hashes `thread_key` and `author_key`."""
        if day and self.verdicts.filter(self.is_new).is_empty():
            raise UncloakError(f"No post{f' of {source}' if source else ''} was new on {day}.")
        self.scored = self.verdicts.lazy().filter(pl.col("flagged").is_not_null())
        self.day_of_posting = pl.col("posted").dt.convert_time_zone(zone.key).dt.date().alias("day")

    def score_rows(self, posts: pl.LazyFrame, since: datetime) -> pl.LazyFrame:
        """The champions' rows for some of these posts, none of which was scored before `since`."""
        rows = self.recent.champions_scores().filter(pl.col("scored_at") >= since).with_columns(KEY)
        return rows.join(posts.select("key"), on="key", how="semi")

    def models_groups(self, posts: pl.LazyFrame, since: datetime) -> pl.LazyFrame:
        """A row of `key` and `group` for each group that the models, their quadruples or their terms name."""
        rows = self.score_rows(posts, since)
        of_items = (
            pl.col(column).list.eval(pl.element().struct.field(field).explode())
            for column, field in (("quads", "groups"), ("lexicon_hits", "categories"))
        )
        named = pl.concat(rows.select("key", group=groups) for groups in (pl.col("groups"), *of_items))
        return named.explode("group").drop_nulls().unique()

    def with_worst_post(self, rows: pl.DataFrame, of: Collection, since: datetime) -> pl.DataFrame:
        """Rows about threads or accounts, each with the columns of its gravest flagged post since that time."""
        flagged = self.scored.filter("flagged", since <= _ARRIVED).sort(GRAVITY, -CERTAINTY, "key", nulls_last=True)
        worst = flagged.unique(name := f"{of}_key", keep="first").select(name, "key").collect()
        return self.recent.in_full(rows.join(worst, on=name, maintain_order="left"))

    def _origins(self) -> pl.DataFrame:
        hashes = {
            f"{name}_key": pl.when(pl.col(name).is_not_null()).then(pl.struct("source", name).hash())
            for name in ("thread", "author")
        }
        origins = self.recent.posts.select(KEY, pl.col("source").cast(pl.Categorical), **hashes)
        return origins.unique("key").collect(engine="streaming")
