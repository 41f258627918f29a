"""The tables of moderators' reviews of posts and terms."""

import pyarrow as pa

from uncloak.warehouse.storage.spec import Column, TableSpec
from uncloak.warehouse.tables.columns import (
    INPUT,
    TEXT,
    TIME,
)

HATEFUL, HARMLESS = "hateful", "harmless"
"""A review's verdict, as sheets and the current verdicts spell it."""

_PLACE = pa.struct([("start", pa.int32()), ("end", pa.int32())])
_POST = (
    Column("source", TEXT, "The post's source."),
    Column("post_id", TEXT, "The post's id."),
    Column("input_hash", TEXT, "The revision that was shown; joins to `posts`."),
)
REVIEWS = TableSpec(
    "reviews",
    2,
    "Moderators' verdicts. A correction adds a row, and the latest counts. Offsets point into `posts.text`.",
    (*INPUT, "reviewed_at"),
    (
        *_POST,
        Column("hateful", pa.bool_(), "The verdict."),
        Column("words", pa.list_(_PLACE), "Where the offending words are; empty if none were given."),
        Column("target", _PLACE, "Where the post names whom it attacks.", nullable=True),
        Column("groups", pa.list_(TEXT), "The groups that it attacks; empty if none were given."),
        Column("reviewed_at", TIME, "When the verdict was stored."),
        Column("kind", TEXT, "The kind of abuse, if one was given.", nullable=True),
        Column(
            "reviewer", TEXT, "Who gave the verdict. Null before 0.4, and such a row overrules no model.", nullable=True
        ),
    ),
)
REVIEW_SHEETS = TableSpec(
    "review_sheets",
    2,
    "The posts of each exported review sheet.",
    ("ref",),
    (
        Column("ref", TEXT, "What the sheet calls the row. Unlike a long id, a spreadsheet leaves it alone."),
        Column("sheet", TEXT, "Shared by the rows of one export."),
        *_POST,
        Column("lang", TEXT, "The post's language."),
        Column("random", pa.bool_(), "Whether it was drawn for the uniform sample, which calibrates and compares."),
        Column("exported_at", TIME, "When the sheet was written."),
        Column(
            "held_out",
            pa.bool_(),
            "Whether no training may use its text. Null in the rows of older releases, whose random rows are held out.",
            nullable=True,
        ),
    ),
)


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
        Column("posts", pa.int64(), "Scored posts that the term would catch, with copies and disguises."),
        Column("flagged_posts", pa.int64(), "Those of them that are flagged already."),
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
    2,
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
        Column("always_flag", pa.bool_(), "Whether every post with the term is flagged. Null means no.", nullable=True),
    ),
)
