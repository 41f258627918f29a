"""The figures of the report."""

from datetime import UTC, date, datetime, time, timedelta
from typing import Any, Literal
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from uncloak.warehouse.scores.nights import ended_runs, last
from uncloak.warehouse.scores.recent_verdicts import DAYS, GRAVITY, KEY, Recent
from uncloak.warehouse.storage.store import Warehouse
from uncloak.warehouse.tables.crawl import REJECTS
from uncloak.warehouse.tables.review import HATEFUL
from uncloak.warehouse.tables.scores import CHAMPIONS

WORST = 10
LISTED = 8
DRIFT_POSTS = 200
NEW_CHAMPION = timedelta(days=7)
RANKED_DAYS = 7
ORDINARY_POSTS = 10
"""A thread or an account is ranked as if it had so many more posts, flagged at the rate of the whole crawl."""
FEWEST_FLAGS = 2
"""One flag may be the model's mistake, so it names no thread or account."""

Row = dict[str, Any]

_LANG, _SCORE, _FLAGGED = pl.col("lang").cast(pl.String), pl.col("score"), pl.col("flagged")
_COUNTS = {"posts": pl.len(), "flagged": _FLAGGED.sum(), "rate": _FLAGGED.mean()}
_CERTAINTY = pl.when(pl.col("review") == HATEFUL).then(1.0).otherwise(_SCORE).alias("certainty")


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
        self._scored = verdicts.lazy().filter(_FLAGGED.is_not_null())
        self._new = self._scored.filter(self._is_new)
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
        return [row | self._drift(row["lang"]) for row in rows]

    def unscored(self) -> list[Row]:
        """The new posts without a verdict, by status and language."""
        posts = self._recent.verdicts.filter(self._is_new, _FLAGGED.is_null())
        counts = posts.group_by(pl.col("status").cast(pl.String), _LANG).agg(posts=pl.len())
        return counts.sort("posts", "status", "lang", descending=True).to_dicts()

    def trend(self) -> tuple[list[Row], int]:
        """A row for each of the last `DAYS` days of posting, and the number of new posts that were written earlier."""
        day = pl.col("posted").dt.convert_time_zone(self._zone.key).dt.date()
        days = self._scored.group_by(day=day).agg(**_COUNTS, new=self._is_new.sum()).collect(engine="streaming")
        if days.is_empty():
            return [], 0
        shown = days.filter(pl.col("day") > pl.col("day").max() - timedelta(days=DAYS))
        calendar = shown.select(day=pl.date_range(pl.col("day").min(), pl.col("day").max()))
        rows = calendar.join(shown, on="day", how="left").with_columns(pl.col("posts").fill_null(0)).sort("day")
        return rows.to_dicts(), int(days["new"].sum()) - int(shown["new"].sum())

    def worst(self) -> list[tuple[str | None, list[Row]]]:
        """The surest flagged new posts of each kind of abuse, the gravest kind first and those of no kind last."""
        posts = self._highest(self._new.filter(_FLAGGED).with_columns(_CERTAINTY), "certainty")
        kinds = posts.sort(GRAVITY, nulls_last=True, maintain_order=True).partition_by("kind")
        return [(rows["kind"][0], rows.to_dicts()) for rows in kinds]

    def quoting(self) -> list[Row]:
        """The unreviewed new posts that are not flagged themselves, but quote something that is."""
        posts = self._recent.verdicts.lazy().filter(self._is_new, _FLAGGED.ne_missing(True), pl.col("review").is_null())
        return self._highest(posts.drop_nulls("quoted_score").with_columns(kind=pl.lit("")), "quoted_score").to_dicts()

    def ranking(self, column: Literal["thread", "author"]) -> list[Row]:
        """The threads or the accounts with most abuse in the last `RANKED_DAYS` days, each beside its worst post."""
        posts = self._scored.filter(pl.col("arrived") >= self._start - timedelta(days=RANKED_DAYS - 1))
        usual = posts.select(_FLAGGED.mean()).collect().item() or 0
        names = self._recent.posts.drop_nulls(column).select(KEY, name=pl.struct("source", column).hash())
        named = posts.join(names.unique("key").collect(engine="streaming").lazy(), on="key")
        flags = named.filter(_FLAGGED).sort(GRAVITY, -_CERTAINTY, "key", nulls_last=True)
        counts = named.group_by("name").agg(posts=pl.len(), flags=_FLAGGED.sum(), new=(_FLAGGED & self._is_new).sum())
        top = (
            counts.filter(pl.col("flags") >= FEWEST_FLAGS)
            .with_columns(share=(pl.col("flags") + ORDINARY_POSTS * usual) / (pl.col("posts") + ORDINARY_POSTS))
            .join(flags.unique("name", keep="first").select("name", "key"), on="name")
            .sort("share", "flags", "key", descending=True)
            .head(WORST)
            .collect()
        )
        return self._recent.in_full(top).to_dicts() if len(top) else []

    def groups(self) -> list[Row]:
        """Whom the flagged new posts attack: by a moderator, or else by the models, their quadruples and terms."""
        flagged = self._new.filter(_FLAGGED)
        rows = self._rows_of(flagged.filter(pl.col("review_groups").is_null()))
        named = pl.concat(
            rows.select("key", group=column).explode("group").select("key", group=pl.col("group").struct.field(field))
            for column, field in (("quads", "groups"), ("lexicon_hits", "categories"))
        )
        named = pl.concat([named, rows.select("key", group="groups"), flagged.select("key", group="review_groups")])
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
        """The rejected rows by reason, since the day began, with the file that has most of them."""
        runs = self._recent.runs.filter(pl.col("began") >= self._start)["run_id"].implode()
        rows = self._warehouse.scan(REJECTS).filter(
            (pl.col("ingested_at") >= self._start) | pl.col("run_id").is_in(runs)
        )
        by_file = rows.group_by("file", "reason").agg(rows=pl.len(), line=pl.col("line").min())
        counts = (
            by_file.sort("rows", "file", descending=True)
            .group_by("reason")
            .agg(pl.col("rows").sum(), pl.col("file", "line").first(), files=pl.len())
        )
        listed = counts.with_columns(total=pl.col("rows").sum()).sort("rows", "reason", descending=True).head(LISTED)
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

    def _highest(self, posts: pl.LazyFrame, by: str) -> pl.DataFrame:
        """The top `WORST` of each kind, in full. A text appears once, with its number of copies.

        Languages take turns, since their models' scores cannot be compared.
        """
        texts = posts.with_columns(copies=pl.len().over("text_key"))
        ranked = texts.sort(by, "key", descending=True).unique("text_key", keep="first", maintain_order=True)
        place = pl.int_range(pl.len())
        in_turns = ranked.sort(place.over("kind", "lang"), maintain_order=True)
        return self._recent.in_full(in_turns.filter(place.over("kind") < WORST).collect())

    def _rows_of(self, posts: pl.LazyFrame) -> pl.LazyFrame:
        rows = self._recent.champions_scores().filter(pl.col("scored_at") >= self._start).with_columns(KEY)
        return rows.join(posts.select("key"), on="key", how="semi")

    def _drift(self, lang: str) -> Row:
        """The population stability index of the new scores, over the deciles of the same champions' earlier ones.

        It is `drift`, or None if either is too few. `earlier` counts the earlier ones.
        """
        posts = self._scored.filter(pl.col("lang") == lang, "by_champion").drop_nulls("score")
        new, old = (posts.filter(part).select(_SCORE).collect().to_numpy() for part in (self._is_new, ~self._is_new))
        if min(len(new), len(old)) < DRIFT_POSTS:
            return {"drift": None, "earlier": len(old)}
        edges = [-1, *np.unique(np.quantile(old, np.arange(1, 10) / 10)), 2]
        now, then = ((np.histogram(scores, edges)[0] + 0.5) / len(scores) for scores in (new, old))
        return {"drift": float(((now - then) * np.log(now / then)).sum()), "earlier": len(old)}
