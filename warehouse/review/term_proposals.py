"""Terms that mining proposes, and what reviewers decided about them."""

import polars as pl

from uncloak.warehouse.licences import OWN
from uncloak.warehouse.records import Entry
from uncloak.warehouse.storage.store import Warehouse
from uncloak.warehouse.tables.review import PROPOSALS, TERM_DECISIONS

TERM = ["lang", "term"]
EXAMPLES = 3


def decisions(warehouse: Warehouse) -> pl.DataFrame:
    """The decision that holds for each term."""
    latest = warehouse.scan(TERM_DECISIONS).sort("decided_at").unique(TERM, keep="last")
    return latest.with_columns(pl.col("always_flag").fill_null(False)).sort(TERM).collect()


def pending_proposals(warehouse: Warehouse) -> pl.DataFrame:
    """The undecided proposals of each language's latest mining, best first."""
    latest = warehouse.scan(PROPOSALS).filter(pl.col("mined_at") == pl.col("mined_at").max().over("lang"))
    return latest.join(decisions(warehouse).lazy(), on=TERM, how="anti").sort("rank", "lang").collect()


def accepted_terms(warehouse: Warehouse, lang: str) -> list[Entry]:
    """The terms in `lang` that reviewers accepted, as lexicon entries. One that always flags has a second entry."""
    marked = pl.when(pl.col("labelled_by").is_not_null()).then(pl.col("definition") + " (model-labelled)")
    accepted = decisions(warehouse).filter(lang=lang, accepted=True)
    rows = accepted.select("term", "categories", marked.otherwise("definition")).iter_rows()
    phrases = [Entry(term, "phrase", lang, OWN, OWN, tuple(groups), definition) for term, groups, definition in rows]
    return phrases + [Entry(term, "always_flag", lang, OWN, OWN) for term in accepted.filter("always_flag")["term"]]
