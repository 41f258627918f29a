"""Terms that mining proposes, and what reviewers decided about them."""

import polars as pl
import pyarrow as pa

from uncloak.warehouse.licences import OWN
from uncloak.warehouse.records import Entry
from uncloak.warehouse.storage.spec import Column, TableSpec
from uncloak.warehouse.storage.store import Warehouse
from uncloak.warehouse.tables.specs import TEXT, TIME

TERM = ["lang", "term"]
EXAMPLES = 3

_LANG = Column("lang", TEXT, "Language of the posts that have the term.")
_TERM = Column("term", TEXT, "The term, in NFKC and lower case.")
_CATEGORIES = Column("categories", pa.list_(TEXT), "The groups that the term is aimed at.")
_DEFINITION = Column("definition", TEXT, "What it means.", nullable=True)
_LABELLED_BY = Column("labelled_by", TEXT, "The LLM, if categories and definition are model-labelled.", nullable=True)

PROPOSALS = TableSpec(
    "proposals",
    1,
    "Terms mined from the scored crawl. A language's latest mining replaces the earlier ones for review.",
    ("mined_at", "lang", "term"),
    (
        Column("mined_at", TIME, "When the crawl was mined."),
        _LANG,
        _TERM,
        Column("rank", pa.int32(), "Counts from 1, the most promising."),
        Column("score", pa.float64(), "What the ranking is by. Comparable within one mining only."),
        Column("variant_of", TEXT, "The lexicon term that this one disguises.", nullable=True),
        Column("posts", pa.int64(), "Distinct texts with the term, among those mined."),
        Column("flagged_posts", pa.int64(), "Those of them that a model flagged."),
        Column("recent_posts", pa.int64(), "Those of them from the crawl's last seven days."),
        Column("growth", pa.float64(), "Its share of those days' posts over its share before.", nullable=True),
        Column("examples", pa.list_(pa.struct([("source", TEXT), ("post_id", TEXT)])), "Posts with the term."),
        _CATEGORIES,
        _DEFINITION,
        _LABELLED_BY,
    ),
)

TERM_DECISIONS = TableSpec(
    "term_decisions",
    1,
    "Reviewers' decisions on terms. The latest for a term holds.",
    ("decided_at", "lang", "term"),
    (
        Column("decided_at", TIME, "When the sheet was imported."),
        _LANG,
        _TERM,
        Column("accepted", pa.bool_(), "Whether the term enters the lexicon. A rejected one is not proposed again."),
        _CATEGORIES,
        _DEFINITION,
        _LABELLED_BY,
    ),
)


def decisions(warehouse: Warehouse) -> pl.DataFrame:
    """The decision that holds for each term."""
    return warehouse.scan(TERM_DECISIONS).sort("decided_at").unique(TERM, keep="last").sort(TERM).collect()


def pending_proposals(warehouse: Warehouse) -> pl.DataFrame:
    """The undecided proposals of each language's latest mining, best first."""
    latest = warehouse.scan(PROPOSALS).filter(pl.col("mined_at") == pl.col("mined_at").max().over("lang"))
    return latest.join(decisions(warehouse).lazy(), on=TERM, how="anti").sort("rank", "lang").collect()


def accepted_terms(warehouse: Warehouse, lang: str) -> list[Entry]:
    marked = pl.when(pl.col("labelled_by").is_not_null()).then(pl.col("definition") + " (model-labelled)")
    accepted = decisions(warehouse).filter(lang=lang, accepted=True)
    rows = accepted.select("term", "categories", marked.otherwise("definition")).iter_rows()
    return [Entry(term, "phrase", lang, OWN, OWN, tuple(groups), definition) for term, groups, definition in rows]
