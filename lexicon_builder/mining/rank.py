"""Ranks the words and phrases of scored posts by how much they behave like abusive slang."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from itertools import islice
from statistics import fmean

import polars as pl
import regex

from uncloak.features.lang.zh.tables import CURRENT
from uncloak.features.text.letters import HAN
from uncloak.features.text.normalize import term_of
from uncloak.lexicon_builder.build.merge_lists import IDENTITY_TERMS
from uncloak.lexicon_builder.mining.fillers import is_filler
from uncloak.lexicon_builder.mining.ngrams import FEWEST_POSTS, count_ngrams
from uncloak.warehouse.review.term_proposals import EXAMPLES

NEW_TERMS = 200
SPELLINGS = 50

WEIGHTS = {
    "lift": 1.2,  # Log odds of hate in its posts, above the crawl's.
    "marked": 2.0,  # Share of its posts in which it is among the offending words.
    "length": -2.5,  # Log length of its posts, above the crawl's. Any word is likelier in a long, angry post.
    "novelty": 0.5,  # Log of how much commoner it is here than in everyday Chinese.
    "rise": 1.0,  # Log of its growth in the last days, less the noise of a small count.
    "loose": -0.3,  # Log of how much commoner its first or last word is than the whole, as a particle would be.
    "bound": -1.8,  # Share of its occurrences with the same neighbour: it is then part of something longer.
    "size": -0.7,  # Characters, or syllables, above two.
    "kinship": 1.2,  # Mean log of the listed terms that have each of its syllables, for each post that has it.
    "sounds_listed": 1.0,
}
_MOST_NOVELTY = 6
_MOST_RISE = 3
_LONGEST_TERM = 40
_TERM = pl.col("term")
_PROPOSAL = ("term", "score", "variant_of", "growth", "examples")
_SYLLABLE = r"\p{Han}|[^\p{Han}\s]+"


class Miner:
    """A ranker of the candidate terms and spellings in a sample of scored posts."""

    def __init__(self, posts: pl.DataFrame) -> None:
        """Mine `posts`: distinct texts in one language, with `score`, `flagged`, `spans`, `recent` and `weight`.

        A post's weight is the number of the crawl's posts that it stands for. Results point to posts by position.
        """
        length = pl.col("text").str.len_chars().log1p()
        offending = pl.col("spans").list.eval(pl.element().struct.field("text")).list.join("|")
        words = pl.when("flagged").then(offending).map_elements(term_of, pl.String).alias("offending")
        self._posts = posts.select("score", "recent", "weight", words, length=length).with_row_index("post")
        self._posts_with = _count_syllables(posts["text"].str.normalize("NFKC").str.to_lowercase())
        self._characters = posts["text"].str.len_chars().sum()
        ngrams = count_ngrams(posts["text"]).filter(_TERM.str.len_chars() <= _LONGEST_TERM)
        self._candidates = self._with_evidence(ngrams.filter(~_TERM.is_in(IDENTITY_TERMS), ~is_filler(_TERM)))

    def new_terms(self, listed: Collection[str], settled: Collection[str] = ()) -> pl.DataFrame:
        """The best candidates that have no term `listed` in the lexicon and are not `settled`, best first."""
        relatives = _count_syllables(pl.Series(list(listed), dtype=pl.String))
        by_sound = {sound: term for term in sorted(listed) if len(sound := _sound(term)) > 1}

        def kinship(term: str) -> float:
            syllables = regex.findall(_SYLLABLE, term)
            return fmean(math.log((relatives[each] + 0.1) / (self._posts_with[each] + 30)) for each in syllables)

        found, han = pl.col("found"), _TERM.str.count_matches(r"\p{Han}")
        novelty = (found / self._characters).log() + _TERM.map_elements(CURRENT.surprise, pl.Float64)
        known = _TERM.is_in([*listed, *settled])
        candidates = self._candidates.filter(~known, ~_has_any(listed)).with_columns(
            novelty=novelty.clip(0, _MOST_NOVELTY),
            loose=(pl.col("edge_posts") / found).log(),
            size=pl.max_horizontal(han, "words").clip(2, 5) - 2,
            kinship=_TERM.map_elements(kinship, pl.Float64),
            variant_of=_TERM.map_elements(lambda term: by_sound.get(_sound(term)), pl.String),
        )
        candidates = candidates.with_columns(sounds_listed=pl.col("variant_of").is_not_null())
        score = pl.sum_horizontal(weight * pl.col(name).cast(pl.Float64) for name, weight in WEIGHTS.items())
        ranked = _ranked(candidates.with_columns(score=score))
        whole = islice(_without_fragments(ranked, self._candidates.filter(known)), NEW_TERMS)
        return ranked.filter(_TERM.is_in(list(whole))).select(_PROPOSAL)

    def spellings(self, seen_through: Mapping[tuple[str, str], list[int]]) -> pl.DataFrame:
        """The best of the disguises that the matcher saw through, given as the posts of each (spelling, term)."""
        rows = [
            (spelling, term, posts)
            for (spelling, term), posts in sorted(seen_through.items())
            if len(posts) >= FEWEST_POSTS
        ]
        schema = pl.Schema({"term": pl.String(), "variant_of": pl.String(), "posts": pl.List(pl.UInt32)})
        seen = self._with_evidence(pl.DataFrame(rows, schema, orient="row").unique("term", keep="first"))
        score = pl.col("lift") + pl.col("rise") + pl.col("found").log()
        return _ranked(seen.with_columns(score=score)).head(SPELLINGS).select(_PROPOSAL)

    def _with_evidence(self, candidates: pl.DataFrame) -> pl.DataFrame:
        """The candidates that go with hate, each with the figures of its posts in place of their list."""
        posts, weight, recent = self._posts, pl.col("weight"), pl.col("recent")
        score, length = posts.select(pl.mean("score").clip(1e-6, 1 - 1e-6), pl.mean("length")).row(0)
        lately, before = posts.select(weight.filter(recent).sum(), before=weight.filter(~recent).sum()).row(0)

        # Each term starts with some average posts; with more in a large crawl, where more words meet hate by chance.
        prior = max(2, math.sqrt(len(posts)) / 50)

        def shrunk(column: str, mean: float) -> pl.Expr:
            return (pl.col(column).sum() + prior * mean) / (pl.len() + prior)

        def count(which: pl.Expr) -> pl.Expr:
            return (weight * which).sum()

        # A post's worth of the term is added to the shorter period, and as much in proportion to the other.
        floor = 1 / min(lately, before) if lately and before else None
        growth = (
            (count(recent) / lately + floor) / (count(~recent) / before + floor) if floor else pl.lit(None, pl.Float64)
        )
        occurrences = candidates.lazy().select(_TERM, post="posts").explode("post")
        is_marked = pl.col("offending").str.contains(_TERM, literal=True)
        by_term = occurrences.join(posts.lazy(), on="post").with_columns(is_marked=is_marked).group_by("term")
        evidence = by_term.agg(
            found=pl.len(),
            marked=pl.col("is_marked").sum() / (pl.len() + 2),
            growth=growth,
            rise=(growth.log() - 2 / recent.sum().sqrt()).clip(0, _MOST_RISE).fill_null(0),
            lift=_log_odds(shrunk("score", score)) - _log_odds(pl.lit(score)),
            length=shrunk("length", length) - length,
            examples=pl.col("post").sort_by("score", "post", descending=True).gather(_spread()),
        )
        return candidates.drop("posts").join(evidence.filter(pl.col("lift") > 0).collect(), on="term")


def _count_syllables(texts: pl.Series) -> Counter[str]:
    """How many of the texts have each Chinese character, and each other run between spaces."""
    return Counter(dict(texts.str.extract_all(_SYLLABLE).list.unique().explode().value_counts().iter_rows()))


def _has_any(listed: Collection[str]) -> pl.Expr:
    """Whether a candidate has one of these terms in it, so that the lexicon finds its posts already."""
    patterns = [term if HAN.search(term) else f" {term} " for term in listed if len(term) > 1]
    return (" " + _TERM + " ").str.contains_any(patterns) if patterns else pl.lit(False)


def _spread() -> pl.Expr:
    """The places of a term's example posts, from the highest score to the lowest: reviewers must see harmless uses."""
    return pl.int_range(EXAMPLES) * (pl.len() - 1) // (EXAMPLES - 1)


def _ranked(candidates: pl.DataFrame) -> pl.DataFrame:
    # Rounded, since the order in which threads add must not settle a tie.
    return candidates.with_columns(pl.col("score").round(6)).sort("score", "term", descending=[True, False])


def _without_fragments(ranked: pl.DataFrame, known: pl.DataFrame) -> Iterator[str]:
    """The ranked terms, but for those that hardly occur outside a known term or a better candidate."""
    wholes = known.select("term", "found").rows()
    for term, found in ranked.select("term", "found").iter_rows():
        if not any(term in whole and 0.9 * found <= count <= found for whole, count in wholes):
            wholes.append((term, found))
            yield term


def _sound(term: str) -> tuple[str, ...]:
    sounds = tuple(map(CURRENT.syllable, term))
    return sounds if all(sounds) else ()


def _log_odds(probability: pl.Expr) -> pl.Expr:
    return (probability / (1 - probability)).log()
