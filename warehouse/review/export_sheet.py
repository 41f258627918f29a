"""Chooses the posts that most need a moderator's eye, and a uniform sample beside them."""

import secrets
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import polars as pl

from uncloak.warehouse.crawl.aliases import with_stored_identity
from uncloak.warehouse.current import current_posts
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.files.write_sheet import check_sheet_path, write_sheet
from uncloak.warehouse.records import KINDS
from uncloak.warehouse.review.import_sheet import DETAILS
from uncloak.warehouse.review.random_sample import holds_enough
from uncloak.warehouse.review.term_proposals import decisions
from uncloak.warehouse.scores.recent_verdicts import KEY, TEXT_KEY, Recent
from uncloak.warehouse.storage.store import Warehouse
from uncloak.warehouse.tables.columns import POST
from uncloak.warehouse.tables.review import HARMLESS, HATEFUL, REVIEW_SHEETS, REVIEWS

OWN_TERM_ODDS = 10
"""The team knows its own terms before any model has learned them, so one multiplies a post's odds in the ranking."""

_CHOICES = {"verdict": (HATEFUL, HARMLESS, "?"), "kind": KINDS}
_UNREVIEWED = ~pl.col("reviewed")
_SCORE, _FLAGGED, _OWN, _QUOTED = pl.col("score"), pl.col("flagged"), pl.col("own_term"), pl.col("quoted_score")


@dataclass(frozen=True)
class Quotas:
    """How many rows of each sort a sheet takes for each language."""

    flagged: int
    unsure: int
    random: int


def export_sheet(warehouse: Warehouse, path: Path, quotas: Quotas, lang: str | None = None) -> Counter[str]:
    """Write a sheet, and count its rows by why they are there."""
    check_sheet_path(path)
    if path.exists():
        raise UncloakError(f"{path} exists, and may hold someone's verdicts. Choose another name.")
    with warehouse.lock():
        recent = Recent(warehouse)
        candidates = _candidates(recent, lang)
        if candidates.is_empty():
            raise UncloakError(f"No post{f' in {lang}' if lang else ''} has a score yet. Run: uncloak score")
        languages = candidates.sort(pl.col("lang").cast(pl.String)).partition_by("lang")
        chosen = (_with_held_out(_choose(posts, quotas), warehouse) for posts in languages)
        rows = recent.in_full(pl.concat(chosen))
        rows = rows.with_columns(ref=pl.Series([f"r{secrets.token_hex(6)}" for _ in range(len(rows))], dtype=pl.String))
        shown = rows.filter(_UNREVIEWED)  # A random post that has a verdict already keeps it.
        if shown.is_empty():
            raise UncloakError("There is nothing left to review.")
        cells = map(_cells, _with_parents(warehouse, shown).iter_rows(named=True))
        write_sheet(pl.DataFrame(cells, infer_schema_length=None), path, _CHOICES)
        record = rows.with_columns(sheet=pl.lit(secrets.token_hex(6)), exported_at=datetime.now(UTC))
        warehouse.append(REVIEW_SHEETS, record.select(REVIEW_SHEETS.schema.names).to_arrow())
    return Counter(shown["why"])


def _candidates(recent: Recent, lang: str | None) -> pl.DataFrame:
    terms = decisions(recent.warehouse).filter("accepted").lazy().select("lang", "term")
    hits = recent.champions_scores().select(KEY, "lang", "lexicon_hits").explode("lexicon_hits")
    own = hits.select("key", "lang", pl.col("lexicon_hits").struct.field("term")).join(terms, on=["lang", "term"])
    posts = recent.verdicts.filter(
        _SCORE.is_not_null() | _QUOTED.is_not_null(), pl.col("lang") == lang if lang else True
    )
    reviewed = recent.warehouse.scan(REVIEWS).select(TEXT_KEY).collect()
    return posts.with_columns(
        own_term=pl.col("key").is_in(own.collect(engine="streaming")["key"].implode()),
        reviewed=pl.col("text_key").is_in(reviewed["text_key"].implode()),
    )


def _choose(posts: pl.DataFrame, quotas: Quotas) -> pl.DataFrame:
    """From one language's posts: the queue, the quoted abuse, the lifted flags, the least sure, and the random sample.

    A drawn text is in the sample alone, since a place in the queue would give the model's opinion of it away.
    """
    scored = posts.drop_nulls("score")  # A bare repost has no words of its own to score.
    sample = scored.sample(min(quotas.random, len(scored)), shuffle=True)
    odds = _SCORE / (1 - _SCORE) * pl.when(_OWN).then(OWN_TERM_ODDS).otherwise(1)
    fresh = posts.filter(_UNREVIEWED).join(sample, on="text_key", how="anti")
    ranked = fresh.sort(odds, "posted", descending=True).unique("text_key", keep="first", maintain_order=True)
    queue = ranked.filter(_FLAGGED | _OWN).head(quotas.flagged)
    rest = ranked.join(queue, on="key", how="anti")
    quoting = (
        rest.filter(_QUOTED.is_not_null(), _FLAGGED.ne_missing(True))
        .sort(_QUOTED, descending=True)
        .head(quotas.flagged)
    )
    rest = rest.join(quoting, on="key", how="anti").drop_nulls("score")
    lifted = rest.filter("lifted").head(quotas.unsure)
    rest = rest.filter(~pl.col("lifted"))
    # Each model has its own threshold, but it always lies between the lowest flag and the highest pass.
    from_threshold = pl.when(_FLAGGED).then(_SCORE).otherwise(-_SCORE).rank("ordinal").over("flagged")
    parts = [
        queue.with_columns(why=pl.when(_FLAGGED).then(pl.lit("flagged")).otherwise(pl.lit("own term"))),
        quoting.with_columns(why=pl.lit("quoted")),
        lifted.with_columns(why=pl.lit("lifted")),
        rest.bottom_k(quotas.unsure, by=from_threshold)
        .sort(_SCORE, descending=True)
        .with_columns(why=pl.lit("unsure")),
        sample.with_columns(why=pl.lit("random")),
    ]
    return pl.concat(parts).with_columns(random=pl.col("why") == "random")


def _with_held_out(rows: pl.DataFrame, warehouse: Warehouse) -> pl.DataFrame:
    """One language's rows, with `held_out`. The random ones come shuffled, so every other one is a uniform sample."""
    step = 2 if len(rows) and holds_enough(warehouse, rows["lang"][0]) else 1
    return rows.with_columns(held_out=pl.col("random") & (pl.int_range(pl.len()) % step == 0))


def _with_parents(warehouse: Warehouse, posts: pl.DataFrame) -> pl.DataFrame:
    """`posts`, with the text of the post that each replies to, where that is stored."""
    replies = posts.lazy().select("key", "source", post_id="parent").drop_nulls()
    texts = current_posts(warehouse).select(*POST, parent_text="text")
    parents = texts.join(with_stored_identity(warehouse, replies), on=POST).select("key", "parent_text")
    return posts.join(parents.collect(engine="streaming"), on="key", how="left", maintain_order="left")


def _cells(post: dict[str, Any]) -> dict[str, Any]:
    """A post's row of the sheet. A random row measures the model, so the moderator must not be swayed by it."""
    opinion = _opinion(post)
    return {
        **{name: post[name] for name in ("ref", "why", "parent_text", "text")},
        **dict.fromkeys(("verdict", *DETAILS, "reviewer"), ""),
        **(dict.fromkeys(opinion) if post["random"] else opinion),
        **{name: post[name] for name in ("url", "lang", "source", "post_id")},
    }


def _opinion(post: dict[str, Any]) -> dict[str, Any]:
    hateful = [quad for quad in post["quads"] or () if quad["hateful"]]
    marked = [span["text"] for span in post["spans"] or ()] + [quad["argument"]["text"] for quad in hateful]
    targets = [quad["target"]["text"] for quad in hateful if quad["target"]]
    return {
        "score": None if post["score"] is None else round(post["score"], 3),
        "model_kind": post["kind"] or "",
        "model_words": _listed(marked),
        "model_target": _listed(targets),
        "model_groups": _listed([*(post["groups"] or ()), *(group for quad in hateful for group in quad["groups"])]),
        "flagged_quotes": _listed(part["text"] for part in post["quoted"] or () if part["flagged"]),
        "lexicon_hits": _listed(map(_hit, post["lexicon_hits"] or ())),
        "note": post["lifted"] or ("probably not derogatory" if post["reclaimed"] else ""),
    }


def _hit(hit: dict[str, Any]) -> str:
    return f"{hit['text']} ({hit['disguise']} of {hit['term']})" if hit["disguise"] else hit["text"]


def _listed(parts: Iterable[str]) -> str:
    return " | ".join(dict.fromkeys(parts))
