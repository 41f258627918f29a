"""Which posts a quadruple model reads, where another champion gives the verdict on their language.

A post that it need not read gets no row of it. Each run asks anew, so the choice follows promotions and calibrations.
"""

import math
from dataclasses import dataclass

import polars as pl

from uncloak.warehouse.current import current_champions, eligible_scores
from uncloak.warehouse.storage.store import Warehouse
from uncloak.warehouse.tables.scores import FAILED, SCORES

NEARLY = 0.8
"""A post is nearly flagged if its score reaches this share of the threshold."""


@dataclass(frozen=True)
class Screen:
    """A champion whose scores say which posts of its languages a quadruple model reads."""

    model: str
    digest: str | None
    languages: tuple[str, ...]
    threshold: float = math.inf
    """Infinite if the champion's files cannot be read. Then only its flags count."""

    def selected(self, warehouse: Warehouse) -> pl.LazyFrame:
        """The `input_hash` of each text that it flags, nearly flags or failed on.

        Where it has not read a text, the flag of the last champion that has counts, as it does in the current verdicts.
        """
        own = warehouse.scan(SCORES).filter(model=self.model, model_digest=self.digest)
        suspect = pl.col("flagged") | (pl.col("score") >= NEARLY * self.threshold) | (pl.col("status") == FAILED)
        rows = eligible_scores(warehouse).filter("ok", model=self.model).select("input_hash", "age", "flagged")
        once_flagged = rows.join(rows.filter("flagged", pl.col("age") > 0), on="input_hash", how="semi")
        latest = once_flagged.group_by("input_hash").agg(pl.col("flagged").sort_by("age").first())
        return pl.concat([own.filter(suspect).select("input_hash"), latest.filter("flagged").select("input_hash")])


def recorded_screen(warehouse: Warehouse, model: str) -> Screen:
    """The screen of a model that the registry cannot tell of, from its rows. It may have no language."""
    digest = next((each.model_digest for each in current_champions(warehouse) if each.model == model), None)
    verdicts = eligible_scores(warehouse).filter(
        pl.col("flagged").is_not_null(), pl.col("quads").is_null(), model=model
    )
    return Screen(model, digest, tuple(verdicts.select("lang").unique().collect(engine="streaming")["lang"]))
