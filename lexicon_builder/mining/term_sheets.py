"""The sheet on which reviewers accept and reject proposed terms."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import polars as pl

from uncloak.features.text.normalize import FOLDED, term_of
from uncloak.lexicon_builder.build.word_lists import named_groups
from uncloak.warehouse.current import current_posts
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.files.strict import read_each, yes_or_no
from uncloak.warehouse.files.write_sheet import unguarded, write_sheet
from uncloak.warehouse.language_codes import language_code
from uncloak.warehouse.review.term_proposals import EXAMPLES, TERM, decisions, pending_proposals
from uncloak.warehouse.storage.store import Warehouse
from uncloak.warehouse.tables.columns import POST
from uncloak.warehouse.tables.review import PROPOSALS, TERM_DECISIONS

CONTEXT = 60
LONGEST_TERM = 100

ALWAYS = "always flag"
_ACCEPTED = {"accept": True, "accepted": True, ALWAYS: True, "reject": False, "rejected": False}


def with_excerpts(proposals: pl.DataFrame, warehouse: Warehouse) -> pl.DataFrame:
    """The proposals with `excerpts`: the words around the term in each example post that is still stored."""
    wanted = proposals.lazy().select("examples").explode("examples").unnest("examples")
    posts = current_posts(warehouse).join(wanted, on=POST, how="semi").select(*POST, "text").collect()
    texts = {(source, post_id): text for source, post_id, text in posts.iter_rows()}
    excerpts = [
        [_excerpt(text, term) for post in examples if (text := texts.get((post["source"], post["post_id"])))]
        for term, examples in proposals.select("term", "examples").iter_rows()
    ]
    return proposals.with_columns(excerpts=pl.Series(excerpts, dtype=pl.List(pl.String)))


def _excerpt(text: str, term: str) -> str:
    folded = FOLDED.align(text)
    place = folded.starts[max(folded.text.find(term), 0)]
    start, end = max(place - CONTEXT, 0), place + len(term) + CONTEXT
    before = "…" if start > 0 else ""
    after = "…" if end < len(text) else ""
    return before + text[start:end] + after


def export_sheet(warehouse: Warehouse, path: Path) -> int:
    """Write the undecided proposals, and count them."""
    if path.exists():
        raise UncloakError(f"{path} exists, and may hold someone's decisions. Import or remove it, or name another.")
    if (pending := pending_proposals(warehouse)).is_empty():
        raise UncloakError("No proposal awaits review. To mine the scored crawl: uncloak lexicon refresh")
    examples = (pl.col("excerpts").list.get(n, null_on_oob=True).alias(f"example_{n + 1}") for n in range(EXAMPLES))
    sheet = with_excerpts(pending.sort("lang", "rank"), warehouse).select(
        "term",
        pl.lit(None, pl.String).alias("decision"),
        "lang",
        "categories",
        "definition",
        pl.col("labelled_by").alias("model_labelled_by"),
        "variant_of",
        pl.col("posts").alias("would_catch"),
        (pl.col("posts") - pl.col("flagged_posts")).alias("not_flagged_yet"),
        "recent_posts",
        pl.col("growth").round(1),
        *examples,
    )
    write_sheet(sheet, path, {"decision": ("accept", ALWAYS, "reject")})
    return len(sheet)


def import_sheet(warehouse: Warehouse, path: Path) -> pl.DataFrame:
    """Record the sheet's decisions, all or none, and return them."""
    decided = _read_decisions(path)
    # A definition stays marked as the model's for as long as nobody has rewritten it.
    by_model = warehouse.scan(PROPOSALS).select(*TERM, "definition", "labelled_by").drop_nulls().collect()
    decided = decided.drop("labelled_by").join(by_model.unique([*TERM, "definition"]), [*TERM, "definition"], "left")
    with warehouse.lock():
        same = [*TERM, "accepted", "always_flag", "categories", "definition"]
        recorded = decisions(warehouse).select(same).rows()
        new = decided.filter(pl.Series([row not in recorded for row in decided.select(same).rows()]))
        warehouse.append(TERM_DECISIONS, new.with_columns(decided_at=datetime.now(UTC)).to_arrow())
    return decided


def _read_decisions(path: Path) -> pl.DataFrame:
    found: dict[tuple[str, str], dict[str, Any]] = {}

    def note(values: Mapping[str, Any]) -> None:
        decision = _decision(values)
        if decision and found.setdefault((decision["lang"], decision["term"]), decision) != decision:
            raise ValueError(f"{decision['term']!r} was decided otherwise on an earlier line")

    read_each(path, ("term",), note, "Nothing was imported.")
    if not found:
        raise UncloakError(f"{path} has no decision. Write accept, {ALWAYS} or reject in its decision column.")
    return pl.DataFrame(TERM_DECISIONS.from_rows(found.values()))


def _decision(values: Mapping[str, Any]) -> dict[str, Any] | None:
    cells = {name: unguarded(str(value)).strip() for name, value in values.items() if value is not None}
    if not (written := re.sub(r"[\s_-]+", " ", cells.get("decision", "").lower())):
        return None
    if (accepted := _ACCEPTED.get(written, yes_or_no(written))) is None:
        raise ValueError(f"the decision is {written!r}, not accept, {ALWAYS} or reject")
    if not 0 < len(term := term_of(cells.get("term", ""))) <= LONGEST_TERM:
        raise ValueError(f"the term is empty, or longer than {LONGEST_TERM} characters")
    if not (lang := language_code(cells.get("lang", ""))):
        raise ValueError(f"lang is {cells.get('lang', '')!r}, not a language code such as zh or vi")
    meaning = {"categories": named_groups(cells.get("categories", "")), "definition": cells.get("definition") or None}
    return {"lang": lang, "term": term, "accepted": accepted, "always_flag": written == ALWAYS} | meaning
