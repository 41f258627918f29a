"""What moderators made of posts, and the labelled posts that follow from it."""

from collections.abc import Collection, Sequence
from typing import Any

import polars as pl

from uncloak.warehouse.current import latest_reviews, with_reviews
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.inputs.examples import text_key
from uncloak.warehouse.records import Annotation, Example, Output, Quad, Span
from uncloak.warehouse.storage.store import Warehouse
from uncloak.warehouse.tables.columns import INPUT
from uncloak.warehouse.tables.crawl import POSTS
from uncloak.warehouse.tables.review import HATEFUL, REVIEW_SHEETS

CORPUS = "reviews"

_ANOTHER = "Review a new sheet: uncloak review export SHEET"


FINISHED = 0.95
"""The share of a sheet's random rows that need a verdict. People skip unevenly, so a part is no uniform sample."""


def reviewed_examples(warehouse: Warehouse, lang: str, output: Output) -> list[Example]:
    """The reviewed posts in `lang` whose review says all that a model of `output` needs; each text once."""
    posts = warehouse.scan(POSTS).filter(pl.col("lang") == lang).select(*INPUT, "text")
    reviewed = posts.join(latest_reviews(warehouse), on=INPUT).sort("reviewed_at", *INPUT)
    rows = reviewed.unique("text", keep="last").sort("text").collect().iter_rows(named=True)
    examples = (Example(row["text"], _gold(row, output), CORPUS) for row in rows)
    return [example for example in examples if example.gold.has(output)]


def random_sample(warehouse: Warehouse, languages: Sequence[str], learned: Collection[str]) -> list[Example]:
    """The reviewed posts of the finished uniform samples, each once.

    `learned` has the text keys of the reviews that a model trained on. Their sheets are left out whole, since training
    took some kinds of post and left others.
    """
    drawn = warehouse.scan(REVIEW_SHEETS).filter(pl.col("random"), pl.col("lang").is_in(languages))
    texts = warehouse.scan(POSTS).select(*INPUT, "text").join(drawn, on=INPUT).unique("ref")
    rows = with_reviews(texts, latest_reviews(warehouse)).collect(engine="streaming")
    if rows.is_empty():
        raise UncloakError(f"No random sample of posts in {', '.join(languages)} is reviewed. {_ANOTHER}")
    rows = rows.with_columns(
        hateful=pl.col("review") == HATEFUL, learned=pl.Series([text_key(text) in learned for text in rows["text"]])
    )
    unseen = rows.filter(pl.col("learned").mean().over("sheet", "lang") < 0.1)  # A few may be copies of older posts.
    if unseen.is_empty():
        raise UncloakError(f"This model was trained on the reviewed samples, so they cannot measure it. {_ANOTHER}")
    reviewed = pl.col("hateful").is_not_null()
    finished = unseen.filter(reviewed, reviewed.mean().over("sheet", "lang") >= FINISHED)
    if finished.is_empty():
        raise UncloakError(
            f"Only {unseen['hateful'].count():,} of {len(unseen):,} random rows have a verdict. A sheet's sample "
            f"counts once {FINISHED:.0%} of it is reviewed. Finish the sheet and import it again."
        )
    labelled = finished.unique(INPUT).sort(INPUT).select("text", "hateful")
    return [Example(text, Annotation(float(hateful)), CORPUS) for text, hateful in labelled.iter_rows()]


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
