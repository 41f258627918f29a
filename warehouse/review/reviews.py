"""What moderators made of posts, and the labelled posts that follow from it."""

from typing import Any

import polars as pl

from uncloak.warehouse.current import latest_reviews
from uncloak.warehouse.inputs.examples import text_key
from uncloak.warehouse.records import Annotation, Example, Output, Quad, Span
from uncloak.warehouse.review.random_sample import held_out_keys
from uncloak.warehouse.storage.store import Warehouse
from uncloak.warehouse.tables.columns import INPUT
from uncloak.warehouse.tables.crawl import POSTS

CORPUS = "reviews"


def reviewed_examples(warehouse: Warehouse, lang: str, output: Output) -> list[Example]:
    """The reviewed posts in `lang` that a model of `output` can train on, each text once.

    Their review says all that such a model needs, and their text is not among the held-out random rows.
    """
    posts = warehouse.scan(POSTS).filter(pl.col("lang") == lang).select(*INPUT, "text")
    reviewed = posts.join(latest_reviews(warehouse), on=INPUT).sort("reviewed_at", *INPUT)
    rows = reviewed.unique("text", keep="last").sort("text").collect().iter_rows(named=True)
    held_out = held_out_keys(warehouse, lang)
    examples = (Example(row["text"], _gold(row, output), CORPUS) for row in rows)
    return [example for example in examples if example.gold.has(output) and text_key(example.text) not in held_out]


def _gold(review: dict[str, Any], output: Output) -> Annotation:
    text, hateful = review["text"], review["hateful"]
    words = tuple(Span.of(text, **place) for place in review["words"])
    if output == "spans" and (words or not hateful):
        return Annotation(float(hateful), spans=words)
    groups = tuple(review["groups"])
    if output == "quads" and ((words and groups) or not hateful):
        target = Span.of(text, **review["target"]) if review["target"] else None
        return Annotation(float(hateful), quads=tuple(Quad(target, word, groups, True) for word in words))
    return Annotation(float(hateful))
