"""Deletes the copies of forgotten posts from tables that do not go by a post's id, from jobs, and from strays."""

import shutil
from collections import Counter
from collections.abc import Collection
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq

from uncloak.warehouse.crawl.tombstones import REJECT, add_tombstones
from uncloak.warehouse.crawl.traces import Traces, is_distinctive
from uncloak.warehouse.home import Home
from uncloak.warehouse.maintenance.old_messages import without_quotes
from uncloak.warehouse.storage.atomic import atomic
from uncloak.warehouse.storage.spec import stored_schema
from uncloak.warehouse.storage.store import Warehouse
from uncloak.warehouse.tables.columns import POST
from uncloak.warehouse.tables.crawl import REJECTS
from uncloak.warehouse.tables.review import PROPOSALS, REVIEWS
from uncloak.warehouse.tables.training import FEATURES, GLYPHS, SPLITS, VARIANTS

_CACHES = (VARIANTS, FEATURES, GLYPHS)
"""Tables that the next training builds again."""


def forget_rejects(warehouse: Warehouse, traces: Traces) -> int:
    """Delete the rejected rows that hold one of the posts, and count them."""
    found = warehouse.scan(REJECTS).select(REJECT).filter(traces.are_in_column("raw")).collect()
    add_tombstones(warehouse, found, REJECT)
    return warehouse.delete(REJECTS.name, lambda rejects: rejects.join(found.lazy(), on=REJECT, how="semi"))


def forget_examples(warehouse: Warehouse, posts: pl.DataFrame) -> None:
    """Take the posts out of the examples of proposed terms."""
    changes = []
    for file in warehouse.files(PROPOSALS):
        rows = pl.DataFrame(PROPOSALS.read(file))
        if not (rest := rows.with_columns(_examples_without(posts))).equals(rows):
            changes.append(([file], PROPOSALS.conform(rest.to_arrow())))
    if changes:
        warehouse.rewrite(PROPOSALS.name, changes)


def training_texts(warehouse: Warehouse, revisions: pl.DataFrame) -> set[str]:
    """The texts to look for in training data. One such as `ok` is another's post there, unless this was reviewed."""
    reviewed = set(revisions.lazy().join(warehouse.scan(REVIEWS), on=POST, how="semi").collect()["text"])
    return {text for text in revisions["text"] if is_distinctive(text) or text in reviewed}


def forget_training_copies(warehouse: Warehouse, keys: Collection[str]) -> Counter[str]:
    """Take these text keys out of the splits, and delete what was made from them. Returns files by table.

    A split keeps its name, because models refer to it.
    """
    with warehouse.versions_lock():
        splits, variants = ([f for f in warehouse.files(spec) if _holds_text(f, keys)] for spec in (SPLITS, VARIANTS))
        # Token ids spell a text out, and nothing records which split a features file was made from.
        derived = [*warehouse.files(FEATURES), *warehouse.files(GLYPHS), *variants] if splits or variants else []
        for file in derived:
            file.unlink()
        for file in splits:
            rest = pl.DataFrame(SPLITS.read(file)).filter(~pl.col("text_key").is_in(list(keys)))
            warehouse.write_version(SPLITS, rest.to_arrow(), file)
    for draft in warehouse.home.staging.glob(".*.draft"):  # Where a killed training of a release up to 0.3 left one.
        draft.unlink()
    return Counter(file.parent.name for file in derived + splits)


def forget_jobs(home: Home, keys: Collection[str]) -> int:
    """Delete and count the unfinished trainings that hold one of these text keys, or a file that a kill cut off."""
    files = [file for folder in (home.jobs, home.private_jobs) for file in folder.glob("*/[!.]*.parquet")]
    jobs = {file.parent for file in files if not stored_schema(file).names or _holds_text(file, keys)}
    for job in jobs:
        shutil.rmtree(job)
    return len(jobs)


def forget_set_aside(home: Home, posts: pl.DataFrame, keys: Collection[str], traces: Traces) -> list[Path]:
    """Treat each file that was set aside like the table that it came from. Returns those too damaged to search."""
    for spec in _CACHES:
        shutil.rmtree(home.set_aside / spec.name, ignore_errors=True)
    damaged = []
    for file in filter(_is_parquet, sorted(home.set_aside.rglob("*"))):
        if not stored_schema(file).names:
            damaged.append(file)
            continue
        with file.open("rb") as opened:  # Arrow refuses a name that is not UTF-8.
            stored = pq.ParquetFile(opened).read()
        rows = pl.DataFrame(stored)
        if not (rest := _rows_without(rows, posts, keys, traces)).equals(rows):
            with atomic(file) as draft:
                pq.write_table(rest.to_arrow().cast(stored.schema), draft, compression="zstd")
    return damaged


def _rows_without(rows: pl.DataFrame, posts: pl.DataFrame, keys: Collection[str], traces: Traces) -> pl.DataFrame:
    """The rows of any table, without the posts. Its columns say which table it is."""
    if set(POST) <= set(rows.columns):
        return rows.join(posts, on=pl.col(POST).cast(pl.String), how="anti", maintain_order="left")
    if "raw" in rows:
        return rows.filter(~traces.are_in_column("raw"))
    if "text_key" in rows:
        return rows.filter(~pl.col("text_key").is_in(list(keys)))
    if "examples" in rows:
        return rows.with_columns(_examples_without(posts))
    if "problems" in rows:
        cleaned = [[without_quotes(text, traces) for text in texts] for texts in rows["problems"]]
        return rows.with_columns(problems=pl.Series(cleaned, dtype=pl.List(pl.String)))
    return rows


def _examples_without(posts: pl.DataFrame) -> pl.Expr:
    named = pl.struct(pl.element().struct.field(*POST)).is_in(posts.select(pl.struct(POST)).to_series().implode())
    return pl.col("examples").list.filter(~named)


def _holds_text(file: Path, keys: Collection[str]) -> bool:
    if not keys or "text_key" not in stored_schema(file).names:
        return False
    return bool(pl.read_parquet(file, columns=["text_key"], glob=False).to_series().is_in(list(keys)).any())


def _is_parquet(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"
