"""The figures of the report."""

from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
import polars as pl

from uncloak.warehouse.scores.nights import ended_runs, last
from uncloak.warehouse.scores.recent_verdicts import DAYS, GRAVITY, KEY
from uncloak.warehouse.scores.report_posts import CERTAINTY, Collection, ReportPosts
from uncloak.warehouse.tables.crawl import REJECTS
from uncloak.warehouse.tables.scores import CHAMPIONS

WORST = 10
LISTED = 8
CHARTED_SOURCES = 12
DRIFT_POSTS = 200
NEW_CHAMPION = timedelta(days=7)
RANKED_DAYS = 7
ORDINARY_POSTS = 10
"""A thread or an account is ranked as if it had so many more posts, with the mean score of the whole crawl."""
FEWEST_FLAGS = 2
"""One flag may be the model's mistake, so it names no thread or account."""
Z_95 = 1.96

Row = dict[str, Any]

_LANG, _SCORE, _FLAGGED = pl.col("lang").cast(pl.String), pl.col("score"), pl.col("flagged")
_COUNTS = {"posts": pl.len(), "flagged": _FLAGGED.sum(), "rate": _FLAGGED.mean()}


class ReportFigures:
    """The figures of one day's new posts. `run` is the `nights` row of the run that writes the report, if one does."""

    def __init__(self, posts: ReportPosts, run: Row | None = None) -> None:
        self._posts, self._warehouse, self._recent = posts, posts.warehouse, posts.recent
        self._scored, self._is_new = posts.scored, posts.is_new
        self._new = posts.scored.filter(posts.is_new)
        ended = ended_runs(posts.warehouse)
        if posts.is_dated:
            ended = ended.filter(pl.col("started_at") < posts.end)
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

    def lifted(self) -> int:
        """How many of the new posts had their flag lifted by the `reclaim` model."""
        return self._new.select(pl.col("lifted").sum()).collect().item()

    def unscored(self) -> list[Row]:
        """The new posts without a verdict, by status and language."""
        posts = self._posts.verdicts.filter(self._is_new, _FLAGGED.is_null())
        counts = posts.group_by(pl.col("status").cast(pl.String), _LANG).agg(posts=pl.len())
        return counts.sort("posts", "status", "lang", descending=True).to_dicts()

    def trend(self, source: str | None = None) -> tuple[list[Row], int]:
        """A row for each of the last `DAYS` days of posting, and the number of new posts that were written earlier.

        `low` and `high` bound a day's flag `rate`. Every source's rows are of the same days.
        """
        posts = self._scored.with_columns(self._posts.day_of_posting)
        written = posts.select(pl.col("day").unique()).collect()
        if written.is_empty():
            return [], 0
        shown = written.filter(pl.col("day") > pl.col("day").max() - timedelta(days=DAYS))
        calendar = shown.select(day=pl.date_range(pl.col("day").min(), pl.col("day").max()))
        days = _daily_rates(posts if source is None else posts.filter(source=source), self._is_new)
        rows = calendar.join(days, on="day", how="left").with_columns(pl.col("posts").fill_null(0)).sort("day")
        return rows.to_dicts(), int(days["new"].sum()) - int(rows["new"].sum())

    def sources(self) -> list[Row]:
        """Each source's new posts and flags, and its flag rate before. The source with most posts is first."""
        counts = self._scored.group_by(pl.col("source").cast(pl.String)).agg(
            all_posts=pl.len(),
            posts=self._is_new.sum(),
            flagged=(_FLAGGED & self._is_new).sum(),
            rate_before=_FLAGGED.filter(~self._is_new).mean(),
        )
        return counts.sort("all_posts", "source", descending=True).collect().to_dicts()

    def worst(self) -> list[tuple[str | None, list[Row]]]:
        """The surest flagged new posts of each kind of abuse, the gravest kind first and those of no kind last."""
        posts = self._highest(self._new.filter(_FLAGGED).with_columns(CERTAINTY), "certainty")
        kinds = posts.sort(GRAVITY, nulls_last=True, maintain_order=True).partition_by("kind")
        return [(rows["kind"][0], rows.to_dicts()) for rows in kinds]

    def quoting(self) -> list[Row]:
        """The unreviewed new posts that are not flagged themselves, but quote something that is."""
        posts = self._posts.verdicts.lazy().filter(self._is_new, _FLAGGED.ne_missing(True), pl.col("review").is_null())
        return self._highest(posts.drop_nulls("quoted_score").with_columns(kind=pl.lit("")), "quoted_score").to_dicts()

    def ranking(self, of: Collection) -> list[Row]:
        """The threads or the accounts with most abuse in the last `RANKED_DAYS` days, each beside its worst post."""
        since = self._posts.start - timedelta(days=RANKED_DAYS - 1)
        top = self.ranked(of, since).filter(pl.col("flags") >= FEWEST_FLAGS).head(WORST)
        return self._posts.with_worst_post(top, of, since).to_dicts() if len(top) else []

    def ranked(self, of: Collection, since: datetime) -> pl.DataFrame:
        """All threads or accounts, the worst first by `abuse`: the mean score of their posts that were new since then.

        Scores tell more than flags do, since most abuse that a model misses still scores above harmless posts.
        """
        posts, name = self._scored.filter(pl.col("arrived") >= since), f"{of}_key"
        usual = posts.select(CERTAINTY.mean()).collect().item() or 0
        counts = (
            posts.drop_nulls(name)
            .group_by(name)
            .agg(
                posts=pl.len(),
                flags=_FLAGGED.sum(),
                new=(_FLAGGED & self._is_new).sum(),
                abuse=(CERTAINTY.sum() + ORDINARY_POSTS * usual) / (pl.len() + ORDINARY_POSTS),
            )
        )
        return counts.sort("abuse", "flags", name, descending=True).collect()

    def groups(self) -> list[Row]:
        """Whom the flagged new posts attack: by a moderator, or else by the models, their quadruples and terms."""
        flagged = self._new.filter(_FLAGGED)
        by_models = self._posts.models_groups(flagged.filter(pl.col("review_groups").is_null()), self._posts.start)
        named = pl.concat([by_models, flagged.select("key", group="review_groups").explode("group").drop_nulls()])
        counts = named.group_by("group").agg(posts=pl.col("key").n_unique())
        return counts.sort("posts", "group", descending=True).collect(engine="streaming").to_dicts()

    def disguises(self) -> list[Row]:
        """The disguises in all new posts, flagged or not: a disguise that worked is the one to see."""
        rows = self._posts.score_rows(self._new, self._posts.start)
        hits = rows.select("key", "lang", "lexicon_hits").explode("lexicon_hits")
        disguised = hits.unnest("lexicon_hits").drop("start", "end", "categories").drop_nulls("disguise")
        seen = disguised.unique(["key", "text"], keep="first", maintain_order=True)  # Several terms can sound alike.
        posts = seen.group_by("disguise").agg(posts=pl.col("key").n_unique())
        spellings = seen.group_by("disguise", "lang", "text", "term").len().sort("len", "text", descending=True)
        common = spellings.group_by("disguise").agg(examples=pl.struct("lang", "text", "term").head(3))
        counts = posts.join(common, on="disguise").sort("posts", "disguise", descending=True)
        return counts.collect(engine="streaming").to_dicts()

    def rejects(self) -> list[Row]:
        """The rejected rows by reason, since the day began, with the file that has most of them."""
        start, end = self._posts.start, self._posts.end
        runs = self._recent.runs.filter(pl.col("began").is_between(start, end, "left"))["run_id"].implode()
        at = pl.col("ingested_at")
        in_time = at.is_between(start, end, "left") if self._posts.is_dated else at >= start
        rows = self._warehouse.scan(REJECTS).filter(in_time | pl.col("run_id").is_in(runs))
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

    def _drift(self, lang: str) -> Row:
        """The population stability index of the new scores, over the deciles of the same champions' earlier ones.

        It is `drift`, or None if either is too few. `earlier` counts the earlier ones.
        """
        posts = self._scored.filter(pl.col("lang") == lang, "by_champion").drop_nulls("score")
        new, old = (posts.filter(part).select(_SCORE).collect().to_numpy() for part in (self._is_new, ~self._is_new))
        if min(len(new), len(old)) < DRIFT_POSTS:
            return {"drift": None, "earlier": len(old)}
        deciles = np.unique(np.quantile(old, np.arange(1, 10) / 10))
        edges = [-1, *np.nextafter(deciles, 2), 2]  # A lowest score that most posts share gets a bin to itself.
        now, then = ((np.histogram(scores, edges)[0] + 0.5) / len(scores) for scores in (new, old))
        return {"drift": float(((now - then) * np.log(now / then)).sum()), "earlier": len(old)}


def _daily_rates(posts: pl.LazyFrame, is_new: pl.Expr) -> pl.DataFrame:
    """Each day's flag rate with its 95% Wilson interval.

    The posts of a thread resemble each other, so they count as fewer posts: as many as give the variance by thread.
    """
    size, flags, rate = pl.col("posts"), pl.col("flagged"), pl.col("rate")
    threads = posts.group_by("day", pl.coalesce("thread_key", "key")).agg(**_COUNTS, new=is_new.sum())
    of_day = flags.sum() / size.sum()
    days = threads.group_by("day").agg(
        pl.col("posts", "new").sum(), rate=of_day, variance=((flags - of_day * size) ** 2).sum() / size.sum() ** 2.0
    )
    effective = pl.min_horizontal(size, (rate * (1 - rate) / pl.col("variance")).fill_nan(None))
    pull = Z_95**2 / effective
    middle = (rate + pull / 2) / (1 + pull)
    half = (pull * rate * (1 - rate) + pull**2 / 4).sqrt() / (1 + pull)
    return days.with_columns(low=(middle - half).clip(0), high=(middle + half).clip(0, 1)).collect(engine="streaming")
