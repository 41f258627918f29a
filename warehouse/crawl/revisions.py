"""Decides which staged rows are new revisions, and what the others add to the stored posts."""

from dataclasses import dataclass
from datetime import datetime

import polars as pl

from uncloak.warehouse.crawl.aliases import FORMER_BIO, FORMER_TEXT
from uncloak.warehouse.crawl.file_history import past_deliveries
from uncloak.warehouse.crawl.staging import Staged
from uncloak.warehouse.crawl.stored_posts import REVISION, has_id, query_texts
from uncloak.warehouse.crawl.tombstones import CONTENT, without_tombstoned
from uncloak.warehouse.storage.store import Warehouse, shares
from uncloak.warehouse.tables.columns import POST
from uncloak.warehouse.tables.crawl import POSTS
from uncloak.warehouse.tables.review import REVIEWS
from uncloak.warehouse.tables.scores import SCORES

_DETAILS = ["author", "thread", "parent", "url"]
_LANGUAGE = ["lang", "lang_detected", "input_hash", "content_hash"]
_WORDING = pl.struct("text", pl.col("bio").fill_null("")).hash()


@dataclass(frozen=True)
class Changes:
    """What a batch changes."""

    revisions: pl.DataFrame
    """Each staged `row` to store, and its `revision`."""
    updates: list[pl.DataFrame]
    """New values for stored revisions."""
    corrections: list[pl.DataFrame]
    """For staged rows that are stored in another language or reading, the stored language and hashes."""


def find_changes(warehouse: Warehouse, staged: Staged, fresh: pl.DataFrame, upgraded: datetime | None) -> Changes:
    """Compare the batch with `posts`. `fresh` is what `undelivered` returned."""
    legacy = pl.col("ingested_at") < upgraded if upgraded else pl.lit(False)
    revisions, updates, corrections = [], [], []
    for ours in shares("post_id", sum(delivery.rows for delivery in staged.deliveries)):
        rows = staged.scan().filter(ours)
        given = without_tombstoned(warehouse, rows.select("row", *CONTENT), POST, CONTENT).collect().sort("row")
        posts = warehouse.scan(POSTS).filter(has_id(given["post_id"]))
        stored = posts.select(*CONTENT, "revision", "ingested_at").collect()
        if len(stored):
            differing = given.join(stored, on=CONTENT, how="anti").join(stored, on=POST, how="semi")
            twins = _stored_twins(warehouse, staged, differing, legacy)
            rerouted = _rerouted(twins)
            updates += [rerouted, _new_details(rows, posts)]
            stored = stored.update(rerouted, on=REVISION)
            corrections.append(twins.select("row", *REVISION, *_LANGUAGE).update(rerouted, on=REVISION).drop(REVISION))
            given = given.update(corrections[-1], on="row")
        given = given.join(fresh.select("row", "file_id", "maybe_old", "surely_old"), on="row", maintain_order="left")
        # Most rows are the only one of a new post, and need none of the joins.
        is_first = given.select(~(pl.col("post_id").is_duplicated() | has_id(stored["post_id"]))).to_series()
        revisions.append(given.filter(is_first).select("row", revision=pl.lit(1, pl.Int64)))
        revisions.append(_new_revisions(_without_stale(warehouse, given.filter(~is_first), stored), stored))
    new = pl.concat(revisions).sort("row")
    return Changes(new, updates, [each.join(new, on="row", how="anti") for each in corrections])


def _stored_twins(warehouse: Warehouse, staged: Staged, rows: pl.DataFrame, legacy: pl.Expr) -> pl.DataFrame:
    """For each of the rows that differs from a stored revision only in how it was read, the latest such revision.

    The row's own values end in `_given`. A language that `--lang` or the file newly gives is an edit; a detected one
    is not. So are words of the current revision that no model has read, such as a title, unless it was reviewed.
    """
    wanted = pl.col("row").is_in(rows["row"].implode())
    columns = [pl.col(*POST, *_LANGUAGE), _WORDING.alias("wording"), pl.col("text").str.len_chars().alias("length")]
    former = pl.struct(text=FORMER_TEXT, bio=FORMER_BIO).hash()
    chunks = staged.chunks() if len(rows) else [staged.scan().head(0).collect()]
    given = pl.concat(chunk.filter(wanted).select("row", *columns, former=former) for chunk in chunks)
    stored = query_texts(
        warehouse, has_id(rows["post_id"]), lambda posts: posts.select("revision", *columns, legacy=legacy)
    )
    reread = pl.col("legacy") & (not staged.reader.options.lang)
    same = (pl.col("wording") == pl.col("wording_given")) & (pl.col("lang_detected_given") | reread)
    formerly_same = (pl.col("wording") == pl.col("former")) & reread
    reviewed, scored = (
        table.filter(has_id(rows["post_id"])).select(pl.struct(POST)).collect().to_series().implode()
        for table in (warehouse.scan(REVIEWS), warehouse.scan(SCORES).filter(status="ok"))
    )
    stored = stored.with_columns(
        is_current=pl.col("revision") == pl.col("revision").max().over(POST),
        reviewed=pl.struct(POST).is_in(reviewed),
        scored=pl.struct(POST).is_in(scored),
    )
    twins = stored.join(given, on=POST, suffix="_given").filter(same | formerly_same)
    longer, shorter = pl.col("length_given") > pl.col("length"), pl.col("length_given") < pl.col("length")
    has_unread_words = pl.col("is_current") & ~pl.col("reviewed") & (longer | (shorter & ~pl.col("scored")))
    return twins.sort("revision").unique("row", keep="last").filter(~has_unread_words)


def _rerouted(twins: pl.DataFrame) -> pl.DataFrame:
    """Today's language for revisions that a release before 0.4 stored, if no model or moderator has judged the post."""
    unjudged = twins.filter("legacy", ~pl.col("reviewed"), ~pl.col("scored"))
    rows = unjudged.filter(pl.col("lang_given") != "und", pl.col("wording") == pl.col("wording_given"))
    return rows.select(*REVISION, *(pl.col(f"{name}_given").alias(name) for name in _LANGUAGE)).unique(REVISION)


def _new_details(given: pl.LazyFrame, stored: pl.LazyFrame) -> pl.DataFrame:
    """Authors, threads, parents and addresses that stored revisions lack, or have cut short."""
    has_any = pl.any_horizontal(pl.col(_DETAILS).is_not_null())
    both = stored.join(given.filter(has_any), on=POST, suffix="_given")
    gains = []
    for name in _DETAILS:
        old, new = pl.col(name).fill_null(""), pl.col(f"{name}_given")
        gains.append(pl.when(new.str.starts_with(old), new != old).then(new).alias(name))
    gained = both.select("row", *REVISION, *gains).filter(has_any).sort("row")
    return gained.group_by(REVISION).agg(pl.col(_DETAILS).first(ignore_nulls=True)).collect()


def _without_stale(warehouse: Warehouse, given: pl.DataFrame, stored: pl.DataFrame) -> pl.DataFrame:
    """Drop the rows that their file probably had before, where another file has delivered the current revision."""
    if not given["maybe_old"].any():
        return given
    seen = pl.struct(CONTENT).is_in(stored.select(pl.struct(CONTENT)).to_series().implode())
    doubted = given.filter("maybe_old", pl.col("surely_old") | seen)
    current = stored.sort("revision").unique(POST, keep="last").lazy().select(*POST, "ingested_at")
    current = current.join(past_deliveries(warehouse).select("ingested_at", "file_id"), on="ingested_at", how="left")
    others = doubted.join(current.collect(), on=POST, suffix="_current")
    stale = others.filter(pl.col("file_id").cast(pl.String).ne_missing(pl.col("file_id_current")))
    return given.join(stale, on="row", how="anti", maintain_order="left")


def _new_revisions(given: pl.DataFrame, stored: pl.DataFrame) -> pl.DataFrame:
    """The rows to store, with their revision: contents not seen before, and edits that go back to earlier contents.

    Only a post's last row can be an edit back, so a second try after a kill stores nothing twice.
    """
    unseen = given.unique(CONTENT, keep="first", maintain_order=True).join(stored, on=CONTENT, how="anti").sort("row")
    current = pl.concat([stored.sort("revision").select(CONTENT), unseen.select(CONTENT)]).unique(POST, keep="last")
    reverted = given.unique(POST, keep="last").join(current, on=CONTENT, how="anti")
    highest = stored.group_by(POST).agg(pl.col("revision").max())
    rows = pl.concat([unseen, reverted]).join(highest, on=POST, how="left").sort("row")
    return rows.select("row", pl.col("revision").fill_null(0) + pl.col("row").cum_count().over(POST))
