"""Removes named posts, and the copies of their text, from the warehouse."""

import json
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq

from uncloak.warehouse.crawl.parse import exact_id
from uncloak.warehouse.crawl.tombstones import REJECT, add_tombstones
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.files.columns import ID, find_columns
from uncloak.warehouse.files.encoding import open_text
from uncloak.warehouse.files.read import BadRow, check_readable, read_rows, suffix
from uncloak.warehouse.files.write_sheet import unguarded
from uncloak.warehouse.storage.atomic import atomic
from uncloak.warehouse.storage.store import Warehouse
from uncloak.warehouse.tables.columns import POST
from uncloak.warehouse.tables.crawl import POSTS, REJECTS
from uncloak.warehouse.tables.review import PROPOSALS
from uncloak.warehouse.tables.training import FEATURES, GLYPHS, SPLITS

OPENING = 40
"""A copy may be cut short, so it is known by this many characters of its start."""
_TELLING_ID = 8

Named = tuple[str | None, str]
"""A post's source, if the user gave one, and its id."""


def read_ids(path: Path, source: str | None) -> Iterator[Named]:
    """A .txt file has an id per line. Any other has an id column, and may have a source column."""
    check_readable(path)
    if suffix(path) == ".txt":
        with open_text(path) as file:
            yield from ((source, line.strip()) for line in file if line.strip())
        return
    for row in read_rows(path, ID):
        try:
            if isinstance(row, BadRow):
                raise ValueError(row.reason)
            post_id = exact_id(row.values, find_columns(tuple(row.values), text="text").id)
            if not post_id:
                raise ValueError("the id is empty")
        except ValueError as error:
            raise UncloakError(f"{path}, line {row.line}: {error}. Nothing was forgotten.") from error
        yield unguarded(str(row.values.get("source") or "")).strip() or source, unguarded(post_id)


def with_sources(warehouse: Warehouse, named: Iterable[Named]) -> pl.DataFrame:
    """An id without a source gets that of the stored post. It stays null if there is none."""
    given = pl.DataFrame(list(named), dict.fromkeys(POST, pl.String), orient="row").unique(maintain_order=True)
    bare = given.filter(pl.col("source").is_null()).select("post_id")
    found = warehouse.scan(POSTS).select(POST).join(bare.lazy(), on="post_id", how="semi").unique().collect()
    for post_id, sources in found.group_by("post_id").agg(pl.col("source").sort()).iter_rows():
        if len(sources) > 1:
            raise UncloakError(f"The id {post_id} is stored under {' and '.join(sources)}. Choose one with --source.")
    return pl.concat([given.drop_nulls(), bare.join(found, on="post_id", how="left").select(POST)]).unique()


def forget_rejects(warehouse: Warehouse, ids: Iterable[str], texts: Iterable[str]) -> int:
    """Those with the text as a file or Python would spell it, or with an id too long to be there by chance."""
    marks = {post_id for post_id in ids if len(post_id) >= _TELLING_ID}
    for text in filter(None, (text.strip()[:OPENING] for text in texts)):
        quoted = (json.dumps(text), json.dumps(text, ensure_ascii=False), repr(text), ascii(text))
        marks |= {text, text.replace('"', '""'), *(spelling[1:-1] for spelling in quoted)}
    marked = pl.col("raw").str.contains_any(list(marks)) if marks else pl.lit(False)
    add_tombstones(warehouse, warehouse.scan(REJECTS).filter(marked).select(REJECT).collect(), REJECT)
    return warehouse.delete(REJECTS.name, lambda rejects: rejects.filter(marked))


def forget_examples(warehouse: Warehouse, posts: pl.DataFrame) -> None:
    """Proposed terms point to posts that have them."""
    named = pl.struct(pl.element().struct.field(*POST)).is_in(posts.select(pl.struct(POST)).to_series().implode())
    changes = []
    for file in warehouse.files(PROPOSALS):
        rows = pl.read_parquet(file, glob=False)
        if not (rest := rows.with_columns(pl.col("examples").list.filter(~named))).equals(rows):
            changes.append(([file], PROPOSALS.conform(rest.to_arrow())))
    if changes:
        warehouse.rewrite(PROPOSALS.name, changes)


def forget_training_copies(warehouse: Warehouse, keys: Collection[str]) -> Counter[str]:
    """Take these text keys out of the splits, and delete what was made from them. Returns files by table.

    A split keeps its name, because models refer to it. The rest is a cache that the next training builds again.
    """
    holders = [file for file in sorted(warehouse.root.glob("*/*.parquet")) if holds_text(file, keys)]
    splits = [file for file in holders if file.parent.name == SPLITS.name]
    # Token ids spell a text out, and nothing records which split a features file was made from.
    derived = [*warehouse.files(FEATURES), *warehouse.files(GLYPHS)] if holders else []
    for file in derived + [file for file in holders if file not in splits]:
        file.unlink()
    for file in splits:
        with atomic(file, warehouse.scratch) as draft:
            pq.write_table(pq.read_table(file, filters=[("text_key", "not in", keys)]), draft, compression="zstd")
    for draft in warehouse.scratch.parent.glob(".*.draft"):  # A killed training's.
        draft.unlink(missing_ok=True)
    return Counter(file.parent.name for file in derived + holders)


def holds_text(file: Path, keys: Collection[str]) -> bool:
    if not keys or "text_key" not in pq.read_schema(file).names:
        return False
    return bool(pl.read_parquet(file, columns=["text_key"], glob=False).to_series().is_in(list(keys)).any())
