"""From the scored crawl to proposals: samples it, mines the sample and points to example posts."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import timedelta

import polars as pl

from uncloak.features.lang.zh.shapes import Shapes
from uncloak.features.matching.matcher import Matcher
from uncloak.features.text.normalize import term_of
from uncloak.lexicon_builder.mining.rank import Miner
from uncloak.warehouse.current import current_posts, overruling_reviews, production_scores, with_reviews
from uncloak.warehouse.licences import OWN
from uncloak.warehouse.records import Entry
from uncloak.warehouse.review.term_proposals import decisions
from uncloak.warehouse.storage.store import Warehouse
from uncloak.warehouse.tables.columns import INPUT, POST
from uncloak.warehouse.tables.review import HATEFUL
from uncloak.warehouse.tables.scores import SCORES

RECENT = timedelta(days=7)
STRATUM_CHARACTERS = 1_500_000
POST_CHARACTERS = 2_000

_STRATUM = ("recent", "flagged")


def sample_crawl(warehouse: Warehouse, lang: str) -> pl.DataFrame:
    """Distinct scored texts, up to a budget each for the recent and the earlier, the flagged and the unflagged.

    Flagged posts are rare, so a plain sample of a large crawl would lose most of the slang. A text stands for `weight`
    texts of the crawl, and was posted `copies` times.
    """
    chosen = (
        _scored_inputs(warehouse, lang)
        .sort("input_hash")  # Hashes: a fixed, random order.
        .with_columns(recent=pl.col("when") > pl.col("when").max() - RECENT)
        .with_columns(taken=pl.col("size").cum_sum().over(_STRATUM) <= STRATUM_CHARACTERS)
        .with_columns(weight=(1 / pl.col("taken").mean()).over(_STRATUM))
        .filter("taken")
        .lazy()
    )
    # Texts and hits are fetched last and for the sample alone: those of the whole crawl would take gigabytes.
    texts = current_posts(warehouse).select(*POST, pl.col("text").str.head(POST_CHARACTERS))
    hits = warehouse.scan(SCORES).select(*SCORES.key, "lexicon_hits", "spans")
    sample = texts.join(hits.join(chosen, on=SCORES.key, nulls_equal=True), on=POST)
    return sample.collect(engine="streaming").sort(POST)


def _scored_inputs(warehouse: Warehouse, lang: str) -> pl.DataFrame:
    """For each distinct text, the latest post and the score row that decides its verdict. A review overrules it."""
    scores = production_scores(warehouse).select(*SCORES.key, "score", "flagged").drop_nulls("flagged")
    when = pl.min_horizontal("created_at", "ingested_at")  # A date in the future must not become the crawl's end.
    size = pl.col("text").str.len_chars().clip(upper_bound=POST_CHARACTERS)
    posts = current_posts(warehouse).filter(lang=lang).select(*INPUT, when=when, size=size)
    posts = with_reviews(posts, overruling_reviews(warehouse)).select(*INPUT, "when", "size", "review")
    scored = posts.collect(engine="streaming").join(scores.collect(engine="streaming"), on=INPUT)
    hateful = pl.col("review") == HATEFUL
    scored = scored.with_columns(
        score=pl.coalesce(hateful.cast(pl.Float64), "score"),
        flagged=pl.coalesce(hateful, "flagged"),
        copies=pl.len().over("input_hash"),
    )
    return scored.sort("when", *POST).unique("input_hash", keep="last")


def mine_crawl(warehouse: Warehouse, lang: str, lexicon: Sequence[Entry], shapes: Shapes | None) -> pl.DataFrame | None:
    """New terms, then the disguises that the matcher already sees through. None if no post has been scored.

    `shapes` are those of the models' matcher, or None if it sees through no disguise.
    """
    posts = sample_crawl(warehouse, lang)
    if posts.is_empty():
        return None
    groups = {entry.term: list(entry.categories) for entry in lexicon if entry.form == "phrase"}
    settled = {entry.term for entry in lexicon if entry.form == "allowed"}
    settled |= set(decisions(warehouse).filter(lang=lang)["term"])
    spellings, miner = _spellings(posts, settled), Miner(posts)
    new = miner.new_terms(groups, settled | {spelling for spelling, _ in spellings})
    plain = {spelling for spelling, term in spellings if spelling == term}
    disguised = {(spelling, term): found for (spelling, term), found in spellings.items() if spelling not in plain}
    proposals = pl.concat([new, miner.spellings(disguised)])
    proposed = [Entry(term, "phrase", lang, OWN, OWN) for term in proposals["term"]]
    caught = _caught(posts, Matcher([*lexicon, *proposed], shapes))
    proposals = proposals.join(caught, on="term", maintain_order="left")
    references = posts.select(POST).to_struct()
    return proposals.with_row_index("rank", 1).with_columns(
        lang=pl.lit(lang),
        examples=pl.Series([references[rows] for rows in proposals["examples"]], dtype=pl.List(references.dtype)),
        categories=pl.Series([groups.get(term, []) for term in proposals["variant_of"]], dtype=pl.List(pl.String)),
        definition=pl.lit(None, pl.String),
        labelled_by=pl.lit(None, pl.String),
    )


def _caught(posts: pl.DataFrame, matcher: Matcher) -> pl.DataFrame:
    """For each term with a hit, the stored posts that it is found in: all, the flagged and the recent ones."""
    terms = [list({hit.term for hit in hits}) for hits in matcher.hits(posts["text"].to_list())]
    stands_for = pl.col("weight") * pl.col("copies")
    found = posts.select("flagged", "recent", posts=stands_for, term=pl.Series(terms, dtype=pl.List(pl.String)))
    count = pl.col("posts")
    counts = (
        found.explode("term")
        .group_by("term")
        .agg(count.sum(), flagged_posts=count.filter("flagged").sum(), recent_posts=count.filter("recent").sum())
    )
    return counts.with_columns(pl.exclude("term").round().cast(pl.Int64))


def _spellings(posts: pl.DataFrame, settled: Collection[str]) -> dict[tuple[str, str], list[int]]:
    """The posts with each (spelling, term) among the hits. Those of the HSD count too: they are shown already."""
    hits = posts.with_row_index("post").select("post", "lexicon_hits").explode("lexicon_hits").unnest("lexicon_hits")
    found: dict[tuple[str, str], set[int]] = defaultdict(set)
    for post, text, term, disguise in hits.drop_nulls("term").select("post", "text", "term", "disguise").iter_rows():
        if (spelling := term_of(text) if disguise else term) not in settled:
            found[spelling, term].add(post)
    return {pair: sorted(rows) for pair, rows in found.items()}
