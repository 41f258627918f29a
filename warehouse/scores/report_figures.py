"""The figures of the report."""

from datetime import UTC, date, datetime, time, timedelta
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from uncloak.warehouse.scores.nights import ended_runs, last
from uncloak.warehouse.scores.recent_verdicts import DAYS, KEY, Recent
from uncloak.warehouse.storage.store import Warehouse
from uncloak.warehouse.tables.crawl import REJECTS
from uncloak.warehouse.tables.scores import CHAMPIONS

WORST = 10
LISTED = 8
DRIFT_POSTS = 200
NEW_CHAMPION = timedelta(days=7)

Row = dict[str, Any]

_LANG, _SCORE, _FLAGGED = pl.col("lang").cast(pl.String), pl.col("score"), pl.col("flagged")
_COUNTS = {"posts": pl.len(), "flagged": _FLAGGED.sum(), "rate": _FLAGGED.mean()}


class ReportFigures:
    """The figures of the last day that has new posts. A post is new on the day when its first scoring run began.

    `run` is the `nights` row of the run that is writing the report, if one is.
    """

    def __init__(self, warehouse: Warehouse, zone: ZoneInfo, run: Row | None = None) -> None:
        self._warehouse, self._zone, self._recent = warehouse, zone, Recent(warehouse)
        verdicts = self._recent.verdicts
        latest: datetime = verdicts.select(pl.col("arrived").max()).item() or datetime.now(UTC)
        self.day: date = latest.astimezone(zone).date()
        self._start = datetime.combine(self.day, time(), zone).astimezone(UTC)
        self._is_new = pl.col("arrived") >= self._start
        self._scored = verdicts.lazy().filter(_SCORE.is_not_null())
        self._new = self._scored.filter(self._is_new)
        self.unscored = len(verdicts.filter(self._is_new, _SCORE.is_null()))
        """New posts that are empty, or in no champion's language."""
        ended = ended_runs(warehouse)
        self.run = run or last(ended)
        """The last run."""
        night = None if self.run and self.run["inbox"] else last(ended.filter("inbox"))
        self.problems = {"run": self.run["problems"] if self.run else [], "night": night["problems"] if night else []}
        """What failed in that run, and in the last night if the run was started by hand."""

    def languages(self) -> list[Row]:
        """Each language's new posts, beside those of the weeks before."""
        before = self._scored.filter(~self._is_new).group_by("lang").agg(rate_before=_FLAGGED.mean())
        new = self._new.group_by("lang").agg(**_COUNTS).join(before, on="lang", how="left")
        rows = new.with_columns(_LANG).sort("posts", "lang", descending=True).collect().to_dicts()
        return [row | {"drift": self._drift(row["lang"])} for row in rows]

    def trend(self) -> list[Row]:
        """A row for each day of posting, from the first to the last that has posts, for at most `DAYS` days."""
        day = pl.col("posted").dt.convert_time_zone(self._zone.key).dt.date()
        days = self._scored.group_by(day=day).agg(**_COUNTS).collect(engine="streaming")
        if days.is_empty():
            return []
        days = days.filter(pl.col("day") > pl.col("day").max() - timedelta(days=DAYS))
        calendar = days.select(day=pl.date_range(pl.col("day").min(), pl.col("day").max()))
        return (
            calendar.join(days, on="day", how="left").with_columns(pl.col("posts").fill_null(0)).sort("day").to_dicts()
        )

    def worst(self) -> list[Row]:
        """Each language's flagged new posts, by score."""
        return self._highest(self._new.filter(_FLAGGED), "score")

    def quoting(self) -> list[Row]:
        """Each language's new posts that are not flagged themselves, but quote something that is."""
        posts = self._recent.verdicts.lazy().filter(self._is_new, _FLAGGED.ne_missing(True))
        return self._highest(posts.drop_nulls("quoted_score"), "quoted_score")

    def groups(self) -> list[Row]:
        """Whom the flagged new posts are aimed at: by the models, their quadruples and the terms that they use."""
        rows = self._rows_of(self._new.filter(_FLAGGED))
        named = pl.concat(
            rows.select("key", group=column).explode("group").select("key", group=pl.col("group").struct.field(field))
            for column, field in (("quads", "groups"), ("lexicon_hits", "categories"))
        )
        named = pl.concat([named, rows.select("key", group="groups")])
        counts = named.explode("group").drop_nulls().group_by("group").agg(posts=pl.col("key").n_unique())
        return counts.sort("posts", "group", descending=True).collect(engine="streaming").to_dicts()

    def disguises(self) -> list[Row]:
        """The disguises in all new posts, flagged or not: a disguise that worked is the one to see."""
        hits = self._rows_of(self._new).select("key", "lang", "lexicon_hits").explode("lexicon_hits")
        disguised = hits.unnest("lexicon_hits").drop("start", "end", "categories").drop_nulls("disguise")
        seen = disguised.unique(["key", "text"], keep="first", maintain_order=True)  # Several terms can sound alike.
        posts = seen.group_by("disguise").agg(posts=pl.col("key").n_unique())
        spellings = seen.group_by("disguise", "lang", "text", "term").len().sort("len", "text", descending=True)
        common = spellings.group_by("disguise").agg(examples=pl.struct("lang", "text", "term").head(3))
        rows = posts.join(common, on="disguise").sort("posts", "disguise", descending=True)
        return rows.collect(engine="streaming").to_dicts()

    def rejects(self) -> list[Row]:
        """The rejected rows by file and reason, since the day began."""
        runs = self._recent.runs.filter(pl.col("began") >= self._start)["run_id"].implode()
        rows = self._warehouse.scan(REJECTS).filter(
            (pl.col("ingested_at") >= self._start) | pl.col("run_id").is_in(runs)
        )
        counts = rows.group_by("file", "reason").agg(rows=pl.len(), line=pl.col("line").min())
        listed = counts.with_columns(total=pl.col("rows").sum()).sort("rows", "file", descending=True).head(LISTED)
        return listed.collect(engine="streaming").to_dicts()

    def change(self, model: str, version: int) -> Row | None:
        """How the flags of a champion of the last week differ from its predecessor's, where both have scored."""
        line = self._warehouse.scan(CHAMPIONS).filter(model=model).sort("since").collect()
        moves = line.with_columns(old=pl.col("model_version").shift()).filter(pl.col("model_version") != pl.col("old"))
        move = next(iter(moves.tail(1).to_dicts()), None)
        if not move or move["model_version"] != version or move["since"] < datetime.now(UTC) - NEW_CHAMPION:
            return None
        old, new = (
            self._recent.scores.filter(_FLAGGED.is_not_null(), model=model, model_version=number).select(KEY, _FLAGGED)
            for number in (move["old"], version)
        )
        before = pl.col("flagged_right")
        counts = new.join(old, on="key").select(
            posts=pl.len(), added=(_FLAGGED & ~before).sum(), dropped=(before & ~_FLAGGED).sum()
        )
        return counts.collect(engine="streaming").row(0, named=True) | {"old": move["old"]}

    def _highest(self, posts: pl.LazyFrame, by: str) -> list[Row]:
        """The top `WORST` of each language, in full. A text appears once, with its number of copies."""
        texts = posts.with_columns(copies=pl.len().over("text_key"))
        ranked = texts.sort(by, "key", descending=True).unique("text_key", keep="first", maintain_order=True)
        return self._recent.in_full(ranked.filter(pl.int_range(pl.len()).over("lang") < WORST).collect()).to_dicts()

    def _rows_of(self, posts: pl.LazyFrame) -> pl.LazyFrame:
        rows = self._recent.champions_scores().filter(pl.col("scored_at") >= self._start).with_columns(KEY)
        return rows.join(posts.select("key"), on="key", how="semi")

    def _drift(self, lang: str) -> float | None:
        """The population stability index of the new scores, over the deciles of the same champions' earlier ones."""
        posts = self._scored.filter(pl.col("lang") == lang, "by_champion")
        new, old = (posts.filter(part).select(_SCORE).collect().to_numpy() for part in (self._is_new, ~self._is_new))
        if min(len(new), len(old)) < DRIFT_POSTS:
            return None
        edges = [-1, *np.unique(np.quantile(old, np.arange(1, 10) / 10)), 2]
        now, then = ((np.histogram(scores, edges)[0] + 0.5) / len(scores) for scores in (new, old))
        return float(((now - then) * np.log(now / then)).sum())
