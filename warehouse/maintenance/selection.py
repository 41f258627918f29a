"""Finds the stored posts that a request to forget means."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from uncloak.warehouse.crawl.aliases import with_stored_identity
from uncloak.warehouse.crawl.parse import exact_id
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.files.columns import ID, find_columns
from uncloak.warehouse.files.encoding import open_text
from uncloak.warehouse.files.read import check_readable, suffix
from uncloak.warehouse.files.strict import read_each
from uncloak.warehouse.files.write_sheet import unguarded
from uncloak.warehouse.storage.store import Warehouse
from uncloak.warehouse.tables.columns import POST
from uncloak.warehouse.tables.crawl import ALIASES, POSTS
from uncloak.warehouse.tables.scores import SCORES

Named = tuple[str | None, str]
"""A source, if the user gave one, and a post's id or an author."""


@dataclass(frozen=True)
class Selection:
    """The posts to forget."""

    posts: pl.DataFrame
    """`source` and `post_id` of each, whether it is stored or not."""
    aliases: pl.DataFrame
    """What today's export profiles call those that an older release stored under another name."""
    revisions: pl.DataFrame
    """The stored ones: `source`, `post_id` and `text` of each revision."""
    absent: pl.DataFrame
    """Those of `posts` that are not stored."""
    authors: Collection[Named]
    problems: list[str]
    """A message for each way in which the request seems to have missed what it meant."""


def read_ids(path: Path, source: str | None) -> list[Named]:
    """The posts that a file names. A .txt file has an id per line; a table has an id column, and perhaps a source."""

    def named(row: Mapping[str, Any]) -> Named:
        if not (post_id := exact_id(row, find_columns(tuple(row), text="text").id)):
            raise ValueError("the id is empty")
        return unguarded(str(row.get("source") or "")).strip() or source, unguarded(post_id)

    check_readable(path)
    if suffix(path) != ".txt":
        return read_each(path, ID, named, "Nothing was forgotten.")
    with open_text(path) as file:
        return [(source, line.strip()) for line in file if line.strip()]


def select(warehouse: Warehouse, ids: Iterable[Named], authors: Collection[Named]) -> Selection:
    """The posts with these ids, and those by these authors. Raises if a name without a source is ambiguous."""
    stored = warehouse.scan(POSTS)
    known = pl.concat([stored.select(POST), warehouse.scan(SCORES).select(POST)])  # A trial stores only score rows.
    aliases = warehouse.scan(ALIASES)
    alias = {"source": pl.col("alias_source"), "post_id": pl.col("alias_id")}
    new_ids = aliases.filter(pl.col("alias_id") != pl.col("post_id")).select(**alias)
    by_id = with_stored_identity(warehouse, _with_sources(ids, "post_id", pl.concat([known, new_ids])).lazy()).collect()

    by_author, written = _by_authors(warehouse, authors)
    posts = pl.concat([by_id.drop_nulls(), written.select(POST)]).unique(maintain_order=True)
    same_ids = known.join(posts.lazy(), on="post_id", how="semi").unique().collect()
    absent = posts.join(same_ids, on=POST, how="anti")
    problems = []
    if len(unknown := by_id.filter(pl.col("source").is_null())["post_id"]):
        problems.append(f"{len(unknown):,} ids are not stored, such as {unknown[0]}. To keep them out, add --source.")
    if len(missed := absent.join(same_ids.join(posts, on=POST, how="anti"), on="post_id").sort(pl.all())):
        source, post_id, other = missed.row(0)
        problems.append(
            f"{source} {post_id} is not stored, but that id is, under {other} ({missed.n_unique(POST):,} such ids). "
            "Those posts stay. To forget them, give their source."
        )
    for author in sorted(set(by_author["author"]) - set(written["author"])):
        problems.append(f"No stored post has the author {author}. Check the source, and the spelling in `posts`.")
    revisions = stored.select(*POST, "text").join(posts.lazy(), on=POST, how="semi").collect()
    renamed = aliases.join(posts.lazy(), on=POST, how="semi").select(**alias).collect()
    return Selection(posts, renamed, revisions, absent, by_author.rows(), problems)


def _by_authors(warehouse: Warehouse, authors: Collection[Named]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The authors with their sources, and their posts. A post with an alias goes by either of its two sources."""
    names = pl.Series([name for _, name in authors], dtype=pl.String).implode()
    posts = warehouse.scan(POSTS).select(*POST, "author").filter(pl.col("author").is_in(names))
    posts = posts.join(warehouse.scan(ALIASES), on=POST, how="left")
    posts = posts.with_columns(pl.coalesce("alias_source", "source"))
    named = _with_sources(authors, "author", posts.with_columns(source="alias_source"))
    written = pl.concat(
        posts.join(named.lazy(), left_on=[source, "author"], right_on=["source", "author"], how="semi")
        for source in ("source", "alias_source")
    )
    return named, written.collect()


def _with_sources(named: Iterable[Named], column: str, stored: pl.LazyFrame) -> pl.DataFrame:
    """`source` and `column`. A name without a source gets the one that it is stored under, or else stays without."""
    columns = ["source", column]
    given = pl.DataFrame(list(named), dict.fromkeys(columns, pl.String), orient="row")
    bare = given.filter(pl.col("source").is_null()).select(column)
    found = stored.select(columns).join(bare.lazy(), on=column, how="semi").unique().collect()
    for name, sources in found.group_by(column).agg(pl.col("source").sort()).iter_rows():
        if len(sources) > 1:
            raise UncloakError(
                f"The {column.removeprefix('post_')} {name} is stored under {' and '.join(sources)}. "
                "Choose one with --source. Nothing was forgotten."
            )
    completed = bare.join(found, on=column, how="left", maintain_order="left").select(columns)
    return pl.concat([given.drop_nulls(), completed]).unique(maintain_order=True)
