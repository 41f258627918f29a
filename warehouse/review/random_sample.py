"""The uniform sample of the crawl that review sheets draw. It calibrates and compares model versions."""

from collections.abc import Collection, Sequence

import polars as pl

from uncloak.warehouse.current import latest_reviews, with_reviews
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.inputs.examples import text_key
from uncloak.warehouse.records import Annotation, Example
from uncloak.warehouse.storage.store import Warehouse
from uncloak.warehouse.tables.columns import INPUT
from uncloak.warehouse.tables.crawl import POSTS
from uncloak.warehouse.tables.review import HATEFUL, REVIEW_SHEETS

FINISHED = 0.95
"""The share of a sheet's random rows that need a verdict. People skip unevenly, so a part is no uniform sample."""
ENOUGH_HATEFUL = 100
"""Every random row is held out of training until the held-out rows have so many hateful posts; then every other one."""
MOST_LEARNED = 0.1
"""The share of rows that a model may have trained on. Some texts recur in any crawl."""

_ANOTHER = "Review a new sheet: uncloak review export SHEET"
_HELD_OUT = pl.col("held_out").fill_null(True)
_REVIEWED = pl.col("hateful").is_not_null()
_IN_A_FINISHED_SHEET = _REVIEWED & (_REVIEWED.mean().over("sheet", "lang") >= FINISHED)


def random_sample(warehouse: Warehouse, languages: Sequence[str], learned: Collection[str]) -> list[Example]:
    """The reviewed random rows of the finished sheets, each post once.

    `learned` has the text keys that a model trained on. Training takes some kinds of post and leaves others, so the
    part of a sheet that it drew on is left out whole.
    """
    drawn = _drawn(warehouse, languages)
    if drawn.is_empty():
        raise UncloakError(f"No random sample of posts in {', '.join(languages)} is reviewed. {_ANOTHER}")
    finished = drawn.filter(_IN_A_FINISHED_SHEET)
    if finished.is_empty():
        raise UncloakError(
            f"Only {drawn['hateful'].count():,} of {len(drawn):,} random rows have a verdict. A sheet's sample "
            f"counts once {FINISHED:.0%} of it is reviewed. Finish the sheet and import it again."
        )
    finished = finished.with_columns(learned=pl.Series([text_key(text) in learned for text in finished["text"]]))
    unseen = finished.filter(pl.col("learned").mean().over("sheet", "lang", _HELD_OUT) < MOST_LEARNED)
    if unseen.is_empty():
        raise UncloakError(f"This model was trained on the reviewed samples, so they cannot measure it. {_ANOTHER}")
    labelled = unseen.unique(INPUT).sort(INPUT).select("text", "hateful")
    return [Example(text, Annotation(float(hateful)), "sample") for text, hateful in labelled.iter_rows()]


def held_out_keys(warehouse: Warehouse, lang: str) -> set[str]:
    """The text keys of the random rows that no training may use."""
    return set(map(text_key, _drawn(warehouse, [lang]).filter(_HELD_OUT)["text"]))


def holds_enough(warehouse: Warehouse, lang: str) -> bool:
    """Whether the held-out rows are so many that a new sheet can spare some of its own for training."""
    held_out = _drawn(warehouse, [lang]).filter(_IN_A_FINISHED_SHEET, "held_out")
    return len(held_out.filter("hateful").unique(INPUT)) >= ENOUGH_HATEFUL


def _drawn(warehouse: Warehouse, languages: Sequence[str]) -> pl.DataFrame:
    """The random rows of all sheets, with `text`, and `hateful` where there is a verdict."""
    rows = warehouse.scan(REVIEW_SHEETS).filter(pl.col("random"), pl.col("lang").is_in(languages))
    texts = warehouse.scan(POSTS).select(*INPUT, "text").join(rows, on=INPUT).unique("ref")
    reviewed = with_reviews(texts, latest_reviews(warehouse))
    return reviewed.with_columns(hateful=pl.col("review") == HATEFUL).collect(engine="streaming")
