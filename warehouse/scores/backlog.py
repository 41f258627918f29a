"""What one model version has left to score: an anti-join, which catches late posts, edits and new champions alike.

The join runs on 64-bit hashes, so it holds some tens of bytes for a post. Texts are fetched later, a chunk at a time.
The hashes are seeded anew for each run: a collision can put a post off by one run, no more.
"""

import secrets
import uuid
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq

from uncloak.warehouse.crawl.tombstones import without_tombstoned
from uncloak.warehouse.current import eligible_scores
from uncloak.warehouse.scores.run_folder import SHARD
from uncloak.warehouse.scores.screen import Screen
from uncloak.warehouse.storage.store import PART_ROWS, Warehouse, scan_files
from uncloak.warehouse.tables.columns import INPUT, POST
from uncloak.warehouse.tables.crawl import POSTS, TOMBSTONES
from uncloak.warehouse.tables.scores import FAILED, SCORES, UNSUPPORTED, VERDICT

MOST_CHUNKS = 64
"""A chunk may cost a pass over a table, so on a very large one the chunks grow instead of multiplying."""

_LANG, _STATUS, _ROW, _KEY = pl.col("lang"), pl.col("status"), pl.col("row"), pl.col("key")


@dataclass(frozen=True)
class Route:
    """A model version, and the posts that it answers for."""

    model: str
    version: int
    digest: str
    languages: tuple[str, ...]
    elsewhere: tuple[str, ...] | None = ()
    """Languages that other models take care of; None for all. A post in neither list gets a row that says so."""
    reads_bio: bool = False
    screens: tuple[Screen, ...] = ()
    """In their languages, it reads only the posts that one of them selects."""

    def posts(self, posts: pl.LazyFrame) -> pl.LazyFrame:
        """Those of `posts` that it answers for, with the fingerprint of what it reads as their `input_hash`."""
        uncovered = pl.lit(False) if self.elsewhere is None else ~_LANG.is_in(self.elsewhere)
        posts = posts.filter(_LANG.is_in(self.languages) | uncovered)
        return posts.with_columns(input_hash="content_hash") if self.reads_bio else posts

    def scores(self, scores: pl.LazyFrame) -> pl.LazyFrame:
        """Those of `scores` that are its own."""
        return scores.filter(model=self.model, model_version=self.version, model_digest=self.digest)


@dataclass(frozen=True)
class Scope:
    """Which posts a run scores, and which first."""

    given: Sequence[Path] = ()
    """The parsed posts of the run's input files. They are read only if `urgent` or `trial` is set."""
    urgent: bool = False
    """Whether those go first, and are scored however old they are."""
    trial: bool = False
    """Whether those are scored in place of the stored posts, and their rows kept out of the current verdicts."""
    since: datetime | None = None
    """An older post is left alone if an earlier champion of the model has scored it."""


class Backlog:
    """The posts that lack a row of one version. Its length is how many of them are left.

    It takes the warehouse's lock for each read and commit. Between those, posts may be forgotten and files rewritten.
    """

    def __init__(self, warehouse: Warehouse, route: Route, scope: Scope, run_id: str) -> None:
        self._warehouse, self._route, self._scope, self._run_id = warehouse, route, scope, run_id
        self._seed = secrets.randbits(32)
        self._key = pl.struct(INPUT).hash(self._seed).alias("key")
        with warehouse.lock():
            self._failed_before = self._delete_provisional_rows()
            self._tombstones = [] if scope.trial else warehouse.files(TOMBSTONES)
        self.screened_by = {screen.model for screen in route.screens}
        """The models whose new rows can add to it."""
        self.counts = Counter[str]()
        """The committed rows by status, and how many of them are flagged."""
        self.failures: list[tuple[str, str, str]] = []
        """Source, id and error of each post that made the model raise for the first time."""
        self.refresh()

    def refresh(self) -> None:
        """Find what is left as the tables stand now. Shards that were taken and not committed are left again."""
        with self._warehouse.lock():
            self._files = self._source()
            pending = self._pending()
        self._places = pending.select("key", "row")
        self._fresh, self._chunk = pending.filter("fresh")["key"], pl.DataFrame()
        reusing = pending.filter(~pl.col("fresh")).sort("row")
        self._repeats = reusing.filter("supported")["key"]
        self._unsupported = reusing.filter(~pl.col("supported"))["key"]
        self._left, self._chunk_rows = len(pending), _chunk_rows(len(pending))
        self._in_flight: dict[str, int] = {}
        self.urgent = len(pending.filter("fresh", "urgent"))
        """How many of the fresh posts are urgent. They are the first to be taken."""

    def __len__(self) -> int:
        return self._left

    @property
    def fresh(self) -> int:
        """How many inputs that this version has never seen are left to `take`."""
        return len(self._fresh) + len(self._chunk)

    def sample(self, count: int) -> Path:
        """A shard of random fresh posts, which stay in the backlog."""
        with self._warehouse.lock():
            return self._write_shard(self._fetch(self._fresh.sample(min(count, len(self._fresh)))))

    def take(self, most: int) -> Path:
        """A shard of the newest fresh posts, one for each input."""
        with self._warehouse.lock():
            if self._chunk.is_empty():
                keys, self._fresh = self._fresh[: self._chunk_rows], self._fresh[self._chunk_rows :]
                self._chunk = self._fetch(keys)
                self._left -= len(keys) - len(self._chunk)
            posts, self._chunk = self._chunk[:most], self._chunk[most:]
            shard = self._write_shard(posts)
        self._in_flight[shard.stem] = len(posts)
        self.urgent = max(self.urgent - len(posts), 0)
        return shard

    def commit(self, scored: Path) -> None:
        """Append the score rows of a shard, from a file whose name begins as the shard's does, and delete both."""
        name = scored.name.partition(".")[0]
        with self._warehouse.lock():
            rows = self._append(pl.read_parquet(scored, glob=False))
            scored.with_name(name + SHARD).unlink()
            scored.unlink()
        self._left -= self._in_flight.pop(name)
        if len(failed := rows.filter(status=FAILED)):
            self.failures += [row for row in failed.select(*POST, "error").rows() if row[:2] not in self._failed_before]

    def commit_the_rest(self) -> None:
        """Append the rows that need no model: copies of the row of an identical input, and posts that none reads."""
        for keys, rows_for in ((self._repeats, self._copied_rows), (self._unsupported, _unsupported_rows)):
            for start in range(0, len(keys), self._chunk_rows):
                chunk = keys.slice(start, self._chunk_rows)
                with self._warehouse.lock():
                    posts = self._fetch(chunk)
                    self._append(rows := rows_for(posts))
                self._left -= len(chunk) - len(posts) + len(rows)

    def _delete_provisional_rows(self) -> set[tuple[str, ...]]:
        """Have the posts scored again that failed, or that only a trial has scored. Returns the ids of the failed."""
        trial, failed = pl.col("trial"), _STATUS == FAILED
        provisional = (trial & failed) if self._scope.trial else (trial | failed)
        rows = self._route.scores(self._warehouse.scan(SCORES)).filter(provisional).select(*INPUT, "trial").collect()
        if len(rows):
            posts = self._posts(self._source()).select(INPUT)
            again = posts.join(rows.lazy(), on=INPUT, how="semi").collect(engine="streaming").lazy()
            self._warehouse.delete(
                SCORES.name, lambda table: self._route.scores(table).join(again, on=INPUT, how="semi")
            )
        return set(rows.filter(~trial).select(POST).rows())

    def _pending(self) -> pl.DataFrame:
        """A line for each post without a row, in the order to score them."""
        scope, route, key = self._scope, self._route, self._key
        content = pl.col("input_hash").hash(self._seed).alias("content")
        time = pl.lit(0) if scope.trial else pl.min_horizontal("created_at", "ingested_at")
        posts = self._posts(self._files)
        if route.screens:
            selected = _values(pl.concat(screen.selected(self._warehouse) for screen in route.screens), content)
            screened = _LANG.is_in([lang for screen in route.screens for lang in screen.languages])
            posts = posts.filter(~screened | _among(content, selected))
        posts = posts.select("row", key, content, time=time, supported=_LANG.is_in(route.languages))
        posts = posts.filter(~_among(_KEY, _values(route.scores(self._warehouse.scan(SCORES)), key)))
        given = route.posts(_parsed(scope.given if scope.urgent else ()))
        posts = posts.with_columns(urgent=_among(_KEY, _values(given, key)))
        if scope.since and not scope.trial:
            answered = (_STATUS != FAILED) & ((_STATUS != UNSUPPORTED) | ~_LANG.is_in(route.languages))
            earlier = _values(eligible_scores(self._warehouse).filter(answered, model=route.model), key)
            posts = posts.filter(pl.col("urgent") | (pl.col("time") >= scope.since) | ~_among(_KEY, earlier))
        pending = posts.collect().sort("urgent", "time", "row", descending=True)
        pending = pending.filter(_KEY.is_first_distinct()).drop("time")
        seen = _values(self._reusable_scores(), content) if len(pending) else pending["content"]
        unseen = pl.col("content").is_first_distinct() & ~_among(pl.col("content"), seen)
        return pending.with_columns(fresh=pl.col("supported") & unseen).drop("content")

    def _reusable_scores(self) -> pl.LazyFrame:
        """The rows of every version of the model that has this one's content."""
        holds = (_STATUS != UNSUPPORTED) & ((_STATUS != FAILED) | (pl.col("run_id") == self._run_id))
        return self._warehouse.scan(SCORES).filter(holds, model=self._route.model, model_digest=self._route.digest)

    def _copied_rows(self, posts: pl.DataFrame) -> pl.DataFrame:
        known = self._reusable_scores().filter(_among(pl.col("input_hash"), posts["input_hash"]))
        verdicts = known.select("input_hash", *(column.name for column in VERDICT)).unique("input_hash")
        return posts.join(verdicts.collect(), on="input_hash")

    def _source(self) -> list[Path]:
        return list(self._scope.given) if self._scope.trial else self._warehouse.files(POSTS)

    def _posts(self, files: list[Path], first_row: int = 0) -> pl.LazyFrame:
        posts = _parsed(files) if self._scope.trial else scan_files(files, POSTS.schema)
        return self._route.posts(posts.with_row_index("row", first_row))

    def _fetch(self, keys: pl.Series) -> pl.DataFrame:
        """The posts with these keys that are still stored, in that order, read a file at a time to bound the memory."""
        if (files := self._source()) != self._files:  # A rewrite has moved the rows.
            places = self._posts(files).select(self._key, "row").filter(_among(_KEY, self._places["key"]))
            self._files, self._places = files, places.collect().unique("key")
        rows = self._places.filter(_among(_KEY, keys))["row"].sort()
        columns = [self._key, *INPUT, "lang", "text", *(["bio"] if self._route.reads_bio else [])]
        found, first = [self._posts([]).select(columns).collect()], 0
        for file in files:
            end = first + pq.read_metadata(file).num_rows
            if len(inside := rows[rows.search_sorted(first) : rows.search_sorted(end)]):
                found.append(self._posts([file], first).filter(_among(_ROW, inside)).select(columns).collect())
            first = end
        return keys.to_frame().join(pl.concat(found), on="key", maintain_order="left").drop("key")

    def _not_forgotten(self, posts: pl.DataFrame) -> pl.DataFrame:
        if self._warehouse.files(TOMBSTONES) == self._tombstones:
            return posts
        return without_tombstoned(self._warehouse, posts.lazy(), POST).collect()

    def _write_shard(self, posts: pl.DataFrame) -> Path:
        # A worker of a killed run may still be writing, so no name is used twice.
        shard = self._warehouse.home.run_scratch / (uuid.uuid4().hex + SHARD)
        self._not_forgotten(posts).write_parquet(shard, compression="lz4", statistics=False)
        return shard

    def _append(self, rows: pl.DataFrame) -> pl.DataFrame:
        rows = self._not_forgotten(rows).with_columns(
            model=pl.lit(self._route.model),
            model_version=self._route.version,
            model_digest=pl.lit(self._route.digest),
            trial=self._scope.trial,
            scored_at=datetime.now(UTC),
            run_id=pl.lit(self._run_id),
        )
        rows = pl.concat([pl.DataFrame(SCORES.schema.empty_table()), rows], how="diagonal_relaxed")
        self._warehouse.append(SCORES, rows.select(SCORES.schema.names).to_arrow())
        self.counts += Counter(rows["status"].to_list()) + Counter(flagged=int(rows["flagged"].sum()))
        return rows


def given_scores(warehouse: Warehouse, given: Sequence[Path], routes: Sequence[Route]) -> Iterator[pl.DataFrame]:
    """The rows that these versions have for these parsed posts, in their order. Call it under the lock."""
    posts = _parsed(given).with_row_index("row")
    total = posts.select(pl.len()).collect().item()
    key = pl.struct(first=pl.struct(INPUT).hash(1), second=pl.struct(INPUT).hash(2))
    firsts = [
        route.posts(posts).select("row", key=key).collect().unique("key", keep="first")["row"] for route in routes
    ]
    for start in range(0, total, size := _chunk_rows(total)):
        chunk = _parsed(given).slice(start, size).with_row_index("row", start)
        found = []
        for route, rows in zip(routes, firsts, strict=True):
            mine = _among(_ROW, rows.filter(rows.is_between(start, start + size)))
            wanted = route.posts(chunk.filter(mine)).select("row", *INPUT).collect()
            scores = route.scores(warehouse.scan(SCORES)).filter(_among(pl.col("post_id"), wanted["post_id"]))
            found.append(wanted.join(scores.collect(), on=INPUT))
        yield pl.concat(found).sort("row", "model").select(SCORES.schema.names)


def _unsupported_rows(posts: pl.DataFrame) -> pl.DataFrame:
    blank = pl.col("text").str.strip_chars() == ""
    return posts.with_columns(status=pl.when(blank).then(pl.lit("empty")).otherwise(pl.lit(UNSUPPORTED)))


def _parsed(files: Sequence[Path]) -> pl.LazyFrame:
    return pl.scan_parquet(list(files), glob=False, hive_partitioning=False) if files else scan_files([], POSTS.schema)


def _values(frame: pl.LazyFrame, column: pl.Expr) -> pl.Series:
    return frame.select(column).collect().to_series()


def _among(column: pl.Expr, values: pl.Series) -> pl.Expr:
    return column.is_in(values.implode())


def _chunk_rows(total: int) -> int:
    return max(PART_ROWS, total // MOST_CHUNKS)
