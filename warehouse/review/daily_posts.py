"""What an ordinary day of the crawl brings, from which calibration estimates the flags a day."""

from collections.abc import Sequence
from zoneinfo import ZoneInfo

import polars as pl

from uncloak.warehouse.scores.recent_verdicts import Recent
from uncloak.warehouse.storage.store import Warehouse

DAYS = 7
FEWEST_DAYS = 3


class DailyPosts:
    """The scored posts in some languages, of the last `DAYS` days that have any."""

    def __init__(self, warehouse: Warehouse, languages: Sequence[str], zone: ZoneInfo) -> None:
        self._recent = Recent(warehouse)
        posts = self._recent.verdicts.filter(pl.col("lang").cast(pl.String).is_in(languages)).drop_nulls("score")
        arrived, posted = (pl.col(time).dt.convert_time_zone(zone.key).dt.date() for time in ("arrived", "posted"))
        # A new home has often read many days' posts at once, so there the days of posting stand in.
        day = pl.when(arrived.n_unique() >= FEWEST_DAYS).then(arrived).otherwise(posted)
        self._posts = posts.with_columns(day=day).filter(pl.col("day").rank("dense", descending=True) <= DAYS)
        self.per_day: float = self._posts.group_by("day").len().select(pl.median("len")).item() or 0
        """The median, which a backfill or half a day does not move."""

    def texts(self, count: int) -> list[str]:
        """The texts of a fixed, uniform sample of at most so many."""
        chosen = self._posts.sort("key").head(count)  # Keys are hashes.
        return self._recent.in_full(chosen)["text"].to_list() if len(chosen) else []
