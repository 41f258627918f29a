"""What one model version has left to score: an anti-join, which catches late posts, edits and new champions alike.

The join runs on 64-bit hashes and yields row numbers, so it holds some tens of bytes for a post. Texts are fetched
later, a wave at a time. The hashes are seeded anew for each run: a collision can put a post off by a night, no more.
"""

import secrets
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq

from uncloak.warehouse.crawl.ingest import Staged
from uncloak.warehouse.storage.store import PART_ROWS, Warehouse
from uncloak.warehouse.tables.columns import INPUT
from uncloak.warehouse.tables.crawl import POSTS
from uncloak.warehouse.tables.scores import SCORES

UNSUPPORTED = "unsupported_language"
MOST_WAVES = 64
"""A wave may cost a pass over a table, so on a very large one the waves grow instead of multiplying."""

_LINEAGE = ["model", "model_version", "scored_at", "run_id"]
_VERDICT = [name for name in SCORES.schema.names if name not in (*INPUT, *_LINEAGE, "lang")]
_LANG, _STATUS, _ROW = pl.col("lang"), pl.col("status"), pl.col("row")


@dataclass(frozen=True)
class Route:
    """Which posts a model version answers for."""

    model: str
    version: int
    languages: tuple[str, ...]
    elsewhere: tuple[str, ...] = ()
    """Languages that other models take care of. A post in neither list gets a row that says so."""
    reads_bio: bool = False

    def posts(self, posts: pl.LazyFrame) -> pl.LazyFrame:
        """Those of `posts`, with the fingerprint of what this model reads as their `input_hash`."""
        posts = posts.filter(_LANG.is_in(self.languages) | ~_LANG.is_in(self.elsewhere))
        return posts.with_columns(input_hash="content_hash") if self.reads_bio else posts


@dataclass(frozen=True)
class Scope:
    urgent: Sequence[Staged] = ()
    """Files whose posts go first, and are scored however old they are."""
    only: Sequence[Staged] | None = None
    """Restricts the work to the posts of these files."""
    since: datetime | None = None
    """An older post is left alone if another version of the model has scored it."""


class Backlog:
    """Valid while the warehouse's lock is held. Its length is the number of posts that still lack a row."""

    def __init__(self, warehouse: Warehouse, route: Route, scope: Scope, run_id: str) -> None:
        self._warehouse, self._route, self._run_id = warehouse, route, run_id
        pending = self._pending(scope)
        fresh = pending.filter("fresh")
        self._fresh, self._wave = fresh["row"], pl.DataFrame()
        self._repeats = pending.filter("supported", ~pl.col("fresh"))["row"]
        self._unsupported = pending.filter(~pl.col("supported"))["row"]
        self._left = len(pending)
        self._wave_rows = _wave_rows(len(pending))
        self.urgent = int(fresh["urgent"].sum())
        """How many of the fresh posts were urgent. They are the first to be taken."""

    def __len__(self) -> int:
        return self._left

    @property
    def fresh(self) -> int:
        """How many inputs that this version has never seen are left to `take`."""
        return len(self._fresh) + len(self._wave)

    def sample(self, count: int) -> pl.DataFrame:
        return self._fetch(self._fresh.sample(min(count, len(self._fresh))))

    def take(self, most: int) -> pl.DataFrame:
        """The newest fresh posts, one for each input."""
        if self._wave.is_empty():
            self._wave, self._fresh = self._fetch(self._fresh[: self._wave_rows]), self._fresh[self._wave_rows :]
        posts, self._wave = self._wave[:most], self._wave[most:]
        return posts

    def repeats(self) -> Iterator[pl.DataFrame]:
        """Posts with the verdict on an identical input, where there is one by now."""
        for posts in self._waves(self._repeats):
            known = self._own_scores().filter(_among(pl.col("input_hash"), posts["input_hash"]))
            yield posts.join(known.select("input_hash", *_VERDICT).unique("input_hash").collect(), on="input_hash")

    def unsupported(self) -> Iterator[pl.DataFrame]:
        """Posts that no model reads, with the status that says so."""
        blank = pl.col("text").str.strip_chars() == ""
        for posts in self._waves(self._unsupported):
            yield posts.with_columns(status=pl.when(blank).then(pl.lit("empty")).otherwise(pl.lit(UNSUPPORTED)))

    def commit(self, rows: pl.DataFrame) -> Counter[str]:
        """Append posts with their verdicts, and count them by outcome."""
        rows = rows.with_columns(
            model=pl.lit(self._route.model),
            model_version=self._route.version,
            scored_at=datetime.now(UTC),
            run_id=pl.lit(self._run_id),
        )
        rows = pl.concat([pl.DataFrame(SCORES.schema.empty_table()), rows], how="diagonal_relaxed")
        self._warehouse.append(SCORES, rows.select(SCORES.schema.names).to_arrow())
        self._left -= len(rows)
        return Counter(dict(rows["status"].value_counts().rows())) + Counter(flagged=int(rows["flagged"].sum()))

    def _pending(self, scope: Scope) -> pl.DataFrame:
        """A line for each post without a row, in the order to score them."""
        seed = secrets.randbits(32)
        key, content = pl.struct(INPUT).hash(seed).alias("key"), pl.col("input_hash").hash(seed).alias("content")
        posts = self._route.posts(self._warehouse.scan(POSTS).with_row_index("row")).select(
            "row",
            key,
            content,
            time=pl.min_horizontal("created_at", "ingested_at"),
            supported=_LANG.is_in(self._route.languages),
        )

        def among(files: Sequence[Staged]) -> pl.Expr:
            return _among(pl.col("key"), _values(self._route.posts(_parsed(files)), key)) if files else pl.lit(False)

        posts = posts.filter(~_among(pl.col("key"), _values(self._own_scores(), key)))
        posts = posts.with_columns(urgent=among(scope.urgent))
        if scope.only is not None:
            posts = posts.filter(among(scope.only))
        elif scope.since:
            answered = (_STATUS != UNSUPPORTED) | ~_LANG.is_in(self._route.languages)
            earlier = _values(self._warehouse.scan(SCORES).filter(answered, model=self._route.model), key)
            posts = posts.filter(pl.col("urgent") | (pl.col("time") >= scope.since) | ~_among(pl.col("key"), earlier))
        pending = posts.collect().sort("urgent", "time", "row", descending=True)
        pending = pending.filter(pl.col("key").is_first_distinct()).drop("key", "time")
        seen = _values(self._own_scores(), content) if len(pending) else pending["content"]
        unseen = pl.col("content").is_first_distinct() & ~_among(pl.col("content"), seen)
        return pending.with_columns(fresh=pl.col("supported") & unseen)

    def _own_scores(self) -> pl.LazyFrame:
        return _scores(self._warehouse, self._route)

    def _waves(self, rows: pl.Series) -> Iterator[pl.DataFrame]:
        rows = rows.sort()
        return (self._fetch(rows.slice(start, self._wave_rows)) for start in range(0, len(rows), self._wave_rows))

    def _fetch(self, rows: pl.Series) -> pl.DataFrame:
        """The posts with these row numbers, in that order, read a file at a time to bound the memory."""
        read, found, first = ["text", "bio"] if self._route.reads_bio else ["text"], [], 0
        ascending = rows.sort()
        for file, size in self._files:
            if len(inside := ascending[ascending.search_sorted(first) : ascending.search_sorted(first + size)]):
                posts = pl.scan_parquet(file, glob=False).with_row_index("row", first).filter(_among(_ROW, inside))
                found.append(self._route.posts(posts).select("row", *INPUT, "lang", *read).collect())
            first += size
        return rows.to_frame().join(pl.concat(found), on="row", maintain_order="left").drop("row")

    @cached_property
    def _files(self) -> list[tuple[Path, int]]:
        return [(file, pq.read_metadata(file).num_rows) for file in self._warehouse.files(POSTS)]


def given_scores(warehouse: Warehouse, given: Sequence[Staged], routes: Sequence[Route]) -> Iterator[pl.DataFrame]:
    """The rows that these versions have for the posts of these files, in file order."""
    if not given:
        return
    posts = _parsed(given).with_row_index("row")
    total = posts.select(pl.len()).collect().item()
    key = pl.struct(first=pl.struct(INPUT).hash(1), second=pl.struct(INPUT).hash(2))
    firsts = [
        route.posts(posts).select("row", key=key).collect().unique("key", keep="first")["row"] for route in routes
    ]
    for start in range(0, total, size := _wave_rows(total)):
        wave = (
            _parsed(given).slice(start, size).with_row_index("row", start).select("row", "lang", "content_hash", *INPUT)
        )
        parts = []
        for route, rows in zip(routes, firsts, strict=True):
            mine = _among(_ROW, rows.filter(rows.is_between(start, start + size)))
            wanted = route.posts(wave.filter(mine)).select("row", *INPUT).collect()
            scores = _scores(warehouse, route).filter(_among(pl.col("post_id"), wanted["post_id"]))
            parts.append(wanted.join(scores.collect(), on=INPUT))
        yield pl.concat(parts).sort("row", "model").select(SCORES.schema.names)


def _scores(warehouse: Warehouse, route: Route) -> pl.LazyFrame:
    return warehouse.scan(SCORES).filter(model=route.model, model_version=route.version)


def _parsed(files: Sequence[Staged]) -> pl.LazyFrame:
    return pl.scan_parquet([file.posts for file in files], glob=False)


def _values(frame: pl.LazyFrame, column: pl.Expr) -> pl.Series:
    return frame.select(column).collect().to_series()


def _among(column: pl.Expr, values: pl.Series) -> pl.Expr:
    return column.is_in(values.implode())


def _wave_rows(total: int) -> int:
    return max(PART_ROWS, total // MOST_WAVES)
