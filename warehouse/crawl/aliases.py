"""Keeps the identity of posts whose rows get another source or id when they are read again.

A stored post keeps its source and id, and today's pair becomes its alias. The parser says what the releases before 0.4
called a row. After a change of profiles or options, a row is known by its file and its text.
"""

from datetime import UTC, datetime
from itertools import starmap

import polars as pl

from uncloak.warehouse.crawl.file_history import past_deliveries
from uncloak.warehouse.crawl.staging import Staged
from uncloak.warehouse.crawl.stored_posts import REVISION, has_id, query_texts
from uncloak.warehouse.crawl.tombstones import CONTENT, add_tombstones, without_tombstoned
from uncloak.warehouse.crawl.traces import Traces
from uncloak.warehouse.fingerprint import LENGTH, text_fingerprint
from uncloak.warehouse.storage.store import Warehouse
from uncloak.warehouse.tables.columns import POST
from uncloak.warehouse.tables.crawl import ALIASES, INGESTS, POSTS, SNAPSHOTS, TOMBSTONES

FORMER_TEXT = pl.coalesce("former_text", "text")
FORMER_BIO = pl.coalesce("former_bio", "bio", pl.lit(""))

_ALIAS, _FORMER = ["alias_source", "alias_id"], ["former_source", "former_id"]
_ONCE_DETECTED = ("und", "zh", "ja", "ko", "vi", "en", "es", "it", "fr", "de", "pt", "id", "tr", "nl", "pl")
# Short ids under `default` are often row numbers, which unrelated files share.
_SAME_ID = (pl.col("former_id") == pl.col("post_id")) & (
    (pl.col("former_source") != "default") | (pl.col("post_id").str.len_chars() >= 8)
)


def upgraded_at(warehouse: Warehouse) -> datetime | None:
    """The time before which all that is stored came from releases before 0.4. None if they ingested nothing here."""
    first = pl.col("ingested_at").min()
    ours = warehouse.scan(SNAPSHOTS).drop_nulls("file_id").select(first).collect().item() or datetime.now(UTC)
    began = warehouse.scan(INGESTS).select(first).collect().item()
    return ours if began and began < ours else None


def with_stored_identity(warehouse: Warehouse, posts: pl.LazyFrame) -> pl.LazyFrame:
    """`posts`, with the source and id under which each is stored in the place of an alias."""
    aliases = warehouse.scan(ALIASES).rename({"source": "stored_source", "post_id": "stored_id"})
    return (
        posts.join(aliases, left_on=POST, right_on=_ALIAS, how="left", maintain_order="left")
        .with_columns(source=pl.coalesce("stored_source", "source"), post_id=pl.coalesce("stored_id", "post_id"))
        .drop("stored_source", "stored_id")
    )


def keep_identities(warehouse: Warehouse, staged: Staged, files: pl.DataFrame, upgraded: datetime | None) -> None:
    """Give the staged rows the identity and the tombstones that they have under their former names."""
    if upgraded:
        _add_aliases(warehouse, staged, upgraded)
    if len(reread := files.filter("rehashed", ~pl.col("legacy"))):
        _follow_renamed(warehouse, staged, reread)
    if warehouse.files(ALIASES):
        aliased = staged.scan().select("row", *POST).join(warehouse.scan(ALIASES), left_on=POST, right_on=_ALIAS)
        staged.correct(aliased.select("row", source="source_right", post_id="post_id_right").collect())
    if upgraded and len(warehouse.scan(TOMBSTONES).head(1).collect()):
        for chunk in staged.chunks():
            _translate_tombstones(warehouse, chunk.join(files.select("delivery", "legacy"), on="delivery"))


def _follow_renamed(warehouse: Warehouse, staged: Staged, files: pl.DataFrame) -> None:
    """Add aliases and tombstones for the rows of these files that are posts of earlier deliveries under a new name."""
    place = pl.col("row") - pl.col("row").min().over("delivery")
    rows = with_stored_identity(warehouse, staged.scan().select("row", "delivery", *POST))
    unknown = (
        rows.join(files.lazy(), on="delivery")
        .select("row", *POST, "file_id", is_old=(place < pl.col("old_rows")).fill_null(False))
        .join(warehouse.scan(POSTS), on=POST, how="anti")
        .join(warehouse.scan(ALIASES), on=POST, how="anti")
        .collect()
    )
    if unknown.is_empty():
        return
    compared = [pl.col("text").hash(), pl.col("created_at_raw")]
    unknown = unknown.join(staged.select(lambda chunk: chunk.select("row", *compared)), on="row")

    # The posts whose current text came from one of the files, and that no row names any more.
    deliveries = past_deliveries(warehouse).join(files.lazy(), on="file_id", how="semi")
    unnamed = (
        warehouse.scan(POSTS)
        .select(*POST, "revision", "ingested_at")
        .filter(pl.col("revision") == pl.col("revision").max().over(POST))
        .join(deliveries.select("ingested_at", "file_id"), on="ingested_at")
        .join(rows, on=POST, how="anti")
        .collect()
    )
    texts = query_texts(warehouse, has_id(unnamed["post_id"]), lambda posts: posts.select(*REVISION, *compared))
    unnamed = unnamed.join(texts, on=REVISION)

    # Many posts can have one text. An id or a time tells them apart, and a row with neither must be an old one.
    for keys, is_sure in ((["post_id"], pl.lit(True)), (["created_at_raw"], pl.lit(True)), ([], pl.col("is_old"))):
        on = ["file_id", "text", *keys]
        new = unknown.filter(is_sure).unique([*on, *POST]).unique(on, keep="none")
        pairs = unnamed.unique(on, keep="none").join(new.with_columns(alias_source="source", alias_id="post_id"), on=on)
        if len(aliases := pairs.select(*POST, *_ALIAS).unique(_ALIAS)):
            warehouse.append(ALIASES, aliases.to_arrow())
            unknown = unknown.join(aliases, left_on=POST, right_on=_ALIAS, how="anti")
            unnamed = unnamed.join(aliases, on=POST, how="anti")
    _keep_forgotten(warehouse, staged, unknown.select("row", "is_old"))


def _keep_forgotten(warehouse: Warehouse, staged: Staged, rows: pl.DataFrame) -> None:
    """Add tombstones for those of the rows that bear the traces of a forgotten post."""
    traces = Traces.stored(warehouse)
    for chunk in staged.chunks() if traces.keys else ():
        posts = chunk.join(rows, on="row")
        matches = starmap(traces.match, posts.select("post_id", "text", "is_old").iter_rows())
        if len(forgotten := posts.filter(pl.Series(matches, dtype=pl.Boolean))):
            add_tombstones(warehouse, forgotten, POST)


def _add_aliases(warehouse: Warehouse, staged: Staged, upgraded: datetime) -> None:
    """Many rows can have one former name, such as their thread's id. The one with the current text takes the post."""
    renamed = staged.select(
        lambda chunk: chunk.filter(
            (pl.col("former_source") != pl.col("source")) | (pl.col("former_id") != pl.col("post_id"))
        ).select("row", *POST, *_FORMER, same_id=_SAME_ID, former_text=FORMER_TEXT.hash())
    )
    if renamed.is_empty():
        return
    aliases = warehouse.scan(ALIASES)
    hashed = [*POST, "revision", "ingested_at", pl.col("text").hash()]
    former = (
        query_texts(warehouse, has_id(renamed["former_id"]), lambda rows: rows.select(hashed))
        .lazy()
        .group_by(POST)
        .agg(pl.col("text").sort_by("revision").last(), pl.col("ingested_at").min())
        .filter(pl.col("ingested_at") < upgraded)
        .join(aliases, on=POST, how="anti")
        .join(staged.scan().select(POST), on=POST, how="anti")
    )
    taken = warehouse.scan(POSTS).select(POST).filter(has_id(renamed["post_id"]))
    claims = (
        renamed.lazy()
        .join(aliases, left_on=POST, right_on=_ALIAS, how="anti")
        .join(taken, on=POST, how="anti")
        .join(former, left_on=_FORMER, right_on=POST)
        .with_columns(same_text=pl.col("text") == pl.col("former_text"))
        .filter(pl.col("same_text") | pl.col("same_id"))
        .sort("same_text", "row", descending=[True, False])
        .unique(_FORMER, keep="first", maintain_order=True)
        .unique(POST, keep="first")
        .select(source="former_source", post_id="former_id", alias_source="source", alias_id="post_id")
    )
    if len(new := claims.collect()):
        warehouse.append(ALIASES, new.to_arrow())


def _translate_tombstones(warehouse: Warehouse, rows: pl.DataFrame) -> None:
    """Add tombstones for the rows that were forgotten or have expired under their former names."""
    rows = rows.filter(pl.col("legacy") | pl.col("former_id").is_not_null())
    former = rows.select(
        "row",
        source=pl.coalesce("former_source", "source"),
        post_id=pl.coalesce("former_id", "post_id"),
        text=FORMER_TEXT,
        bio=FORMER_BIO,
        lang=pl.coalesce("former_lang", "lang"),
        legacy="legacy",
        # In a new file, a former id that many rows share must not keep them all out.
        own_id=pl.col("legacy") | _SAME_ID | (pl.col("former_id").str.len_chars() == LENGTH),
    )
    # An expired revision's tombstone holds the language that was detected then, so each possible one is tried.
    contents = [
        (row, source, post_id, text_fingerprint(text_fingerprint(f"{each}\0{text}") + bio))
        for row, source, post_id, text, bio, lang, legacy, _ in former.iter_rows()
        for each in ({lang, *_ONCE_DETECTED} if legacy else {lang})
    ]
    revisions = pl.DataFrame(contents, {"row": pl.UInt32} | dict.fromkeys(CONTENT, pl.String), orient="row")
    for named, columns in ((former.filter("own_id").select("row", *POST), POST), (revisions, CONTENT)):
        removed = named.join(without_tombstoned(warehouse, named.lazy(), columns).collect(), on=columns, how="anti")
        if len(removed):
            add_tombstones(warehouse, rows.join(removed, on="row", how="semi"), columns)
