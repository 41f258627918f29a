"""What moderators made of posts, and the labelled posts that follow from it."""

from typing import Any

import polars as pl
import pyarrow as pa

from uncloak.warehouse import tables
from uncloak.warehouse.records import Annotation, Example, Kind, Quad, Span
from uncloak.warehouse.spec import Column, TableSpec
from uncloak.warehouse.store import Warehouse
from uncloak.warehouse.tables import TEXT, TIME

CORPUS = "reviews"
INPUT = ["source", "post_id", "input_hash"]

_PLACE = pa.struct([("start", pa.int32()), ("end", pa.int32())])
_POST = (
    Column("source", TEXT, "The post's source."),
    Column("post_id", TEXT, "The post's id."),
    Column("input_hash", TEXT, "The revision that was shown; joins to `posts`."),
)

REVIEWS = TableSpec(
    "reviews",
    1,
    "Moderators' verdicts. A correction adds a row, and the latest counts. Offsets point into `posts.text`.",
    (*INPUT, "reviewed_at"),
    (
        *_POST,
        Column("hateful", pa.bool_(), "The verdict."),
        Column("words", pa.list_(_PLACE), "Where the offending words are; empty if none were given."),
        Column("target", _PLACE, "Where the post names whom it attacks.", nullable=True),
        Column("groups", pa.list_(TEXT), "The groups that it attacks; empty if none were given."),
        Column("reviewed_at", TIME, "When the sheet was imported."),
    ),
)


def latest_reviews(warehouse: Warehouse) -> pl.LazyFrame:
    return warehouse.scan(REVIEWS).sort("reviewed_at").unique(INPUT, keep="last", maintain_order=True)


def reviewed_examples(warehouse: Warehouse, lang: str, kind: Kind) -> list[Example]:
    """The reviewed posts in `lang` whose review says all that a model of `kind` needs; each text once."""
    posts = warehouse.scan(tables.POSTS).filter(pl.col("lang") == lang).select(*INPUT, "text")
    reviewed = posts.join(latest_reviews(warehouse), on=INPUT).sort("reviewed_at", *INPUT)
    rows = reviewed.unique("text", keep="last").sort("text").collect().iter_rows(named=True)
    examples = (Example(row["text"], _gold(row, kind), CORPUS) for row in rows)
    return [example for example in examples if example.gold.has(kind)]


def _gold(review: dict[str, Any], kind: Kind) -> Annotation:
    text, hateful = review["text"], review["hateful"]
    words = tuple(Span.of(text, **place) for place in review["words"])
    if kind == "spans" and (words or not hateful):
        return Annotation(float(hateful), spans=words)
    if kind == "quads" and (words or not hateful):
        target = Span.of(text, **review["target"]) if review["target"] else None
        groups = tuple(review["groups"]) or ("others",)
        return Annotation(float(hateful), quads=tuple(Quad(target, word, groups, True) for word in words))
    return Annotation(float(hateful))
