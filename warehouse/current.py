"""One current verdict per post. docs/warehouse.md states the rule; it stands here once for polars and once in SQL."""

import glob
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import polars as pl

from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.storage.spec import TableSpec
from uncloak.warehouse.storage.store import Warehouse
from uncloak.warehouse.tables.columns import INPUT, POST
from uncloak.warehouse.tables.crawl import POSTS
from uncloak.warehouse.tables.review import HARMLESS, HATEFUL, REVIEWS
from uncloak.warehouse.tables.scores import CHAMPIONS, SCORES, VERSION, WHY_LIFTED
from uncloak.warehouse.tables.upgrades import scan_champions, upgrade_verdict_tables

_OF_POST = [*POST, "revision", "text", "lang", "bio", "created_at", "ingested_at", "input_hash"]
_OF_DECIDER = ["score", "flagged", "model", "model_version", "scored_by", "scored_at", "lexicon_hits"]
_OF_DECIDER += ["kind", "groups", "quoted"]
_OF_ANY = ["spans", "quads"]
_CONTEXT = ["author", "thread", "parent", "url"]
_OF_REVIEW = ["review", "reviewer", "reviewed_at", "review_words"]
_REVIEW_ORDER = ["reviewed_at", "hateful", *POST]
"""The last review counts. Where one import disagrees about copies of a text, that is a hateful one."""
_STRENGTH = ["ok", "may_lead", "flagged", "firm", "score", "model"]
_SINCE, _REVIEW = pl.col("since"), pl.col("review")

RANKING = [*_STRENGTH, "age"]
"""The columns of `eligible_scores` that `strongest_first` needs."""

LIFTS = (pl.col("rests_on").list.set_difference("harmless_slurs").list.len() == 0).fill_null(False)
"""Whether a score row's flag rests only on slurs that `with_slur_uses` has found harmless."""

_LIFTED = LIFTS & _REVIEW.is_null()
_CLEARED = _LIFTED | _REVIEW.eq_missing(HARMLESS)

OVERRULED = {
    "model_flagged": pl.col("flagged"),
    "flagged": pl.coalesce(_REVIEW == HATEFUL, pl.col("flagged") & ~LIFTS),
    "kind": pl.when(~_CLEARED).then(pl.coalesce("review_kind", "kind")),
    "lifted": _LIFTED,
}
"""What a review or a lifted flag changes in the deciding score row, after `with_reviews` and `with_slur_uses`."""


class Champion(NamedTuple):
    """A model version in production."""

    model: str
    model_version: int
    model_digest: str | None = None


def record_champions(warehouse: Warehouse, champions: Iterable[Champion], run_id: str) -> None:
    """Note which versions are in production, if that has changed. Call it under the lock."""
    versions = {Champion(*champion) for champion in champions}
    if versions != current_champions(warehouse):
        lineage = {"since": datetime.now(UTC), "run_id": run_id}
        warehouse.append(CHAMPIONS, CHAMPIONS.from_rows(each._asdict() | lineage for each in sorted(versions)))


def current_champions(warehouse: Warehouse) -> set[Champion]:
    """The champions of the last run. An alias that was moved since then counts from the next one."""
    latest = warehouse.scan(CHAMPIONS).filter(_SINCE.eq(_SINCE.max()))
    return {Champion(*row) for row in latest.select(VERSION).collect().rows()}


def current_posts(warehouse: Warehouse) -> pl.LazyFrame:
    """The latest revision of each post."""
    posts = warehouse.scan(POSTS)
    edited = posts.filter(pl.col("revision") > 1).group_by(POST).agg(latest=pl.col("revision").max())  # Few are.
    latest = pl.col("revision") == pl.col("latest").fill_null(1)
    return posts.join(edited, on=POST, how="left").filter(latest).drop("latest")


def eligible_scores(warehouse: Warehouse) -> pl.LazyFrame:
    """The score rows that can count: those of the champions, present and past, of the models now in production.

    `age` is 0 in the rows of a model's champion, 1 in those of the champion before it, and so on. `firm` is
    false where a flag could be lifted.
    """
    champions = scan_champions(warehouse)
    in_production = champions.filter(_SINCE.eq(_SINCE.max()))
    tenures = champions.join(in_production, on="model", how="semi").group_by(VERSION).agg(_SINCE.max())
    age = _SINCE.rank("ordinal", descending=True).over("model").cast(pl.Int32) - 1
    tenures = tenures.select("model", "model_version", champion_digest="model_digest", age=age)
    # A digest is null in the rows of older releases, until a run has filled it in.
    same_content = (pl.col("model_digest") == pl.col("champion_digest")).fill_null(True)
    # A quadruple model gives way to others. Older releases' rows, whose `trial` is null, keep the verdicts they had.
    may_lead = pl.col("quads").is_null() | pl.col("trial").is_null()
    return (
        warehouse.scan(SCORES)
        .filter(pl.col("trial").ne_missing(True))
        .join(tenures.collect().lazy(), on=["model", "model_version"])
        .filter(same_content)
        .drop("champion_digest")
        .with_columns(ok=pl.col("status") == "ok", may_lead=may_lead, firm=pl.col("rests_on").is_null())
    )


def strongest_first(eligible: pl.LazyFrame, key: Sequence[str]) -> pl.LazyFrame:
    """Each model's row for each input, which `key` names. The first row of an input decides its verdict."""
    of_each_model = eligible.sort("ok", "age", descending=[True, False]).unique([*key, "model"], keep="first")
    return of_each_model.sort(_STRENGTH, descending=True, nulls_last=True)


def production_scores(warehouse: Warehouse) -> pl.LazyFrame:
    """For each input that the models in production have seen, the score row that decides."""
    return strongest_first(eligible_scores(warehouse), INPUT).unique(INPUT, keep="first")


def latest_reviews(warehouse: Warehouse) -> pl.LazyFrame:
    """The last review of each input, oldest first."""
    return warehouse.scan(REVIEWS).sort(_REVIEW_ORDER).unique(INPUT, keep="last", maintain_order=True)


def overruling_reviews(warehouse: Warehouse) -> pl.LazyFrame:
    """The latest reviews that name a reviewer. Older releases' name none, and leave the verdicts as they were."""
    return latest_reviews(warehouse).drop_nulls("reviewer")


def with_reviews(posts: pl.LazyFrame, latest: pl.LazyFrame) -> pl.LazyFrame:
    """`posts`, each with its own among the `latest` reviews, or else with the last of any post with the same text."""
    reviews = latest.with_row_index("number").collect().lazy()
    details = reviews.select(
        "number",
        "reviewer",
        "reviewed_at",
        review=pl.when("hateful").then(pl.lit(HATEFUL)).otherwise(pl.lit(HARMLESS)),
        review_words="words",
        review_kind="kind",
        review_groups=pl.when(pl.col("groups").list.len() > 0).then("groups"),
    )
    return (
        posts.join(reviews.select(*INPUT, "number"), on=INPUT, how="left")
        .join(reviews.group_by("input_hash").agg(of_copy=pl.col("number").max()), on="input_hash", how="left")
        .with_columns(pl.coalesce("number", "of_copy"))
        .join(details, on="number", how="left")
        .drop("number", "of_copy")
    )


def with_slur_uses(posts: pl.LazyFrame, eligible: pl.LazyFrame) -> pl.LazyFrame:
    """`posts`, with `reclaimed` and `harmless_slurs`. Those models' rows carry the post's `content_hash`."""
    uses = (
        strongest_first(eligible.drop_nulls("reclaimed"), INPUT)
        .group_by(*POST, content_hash="input_hash")
        .agg(pl.col("reclaimed").all(), pl.col("harmless_slurs").explode().drop_nulls())
    )
    return posts.join(uses, on=[*POST, "content_hash"], how="left")


def current_verdicts(warehouse: Warehouse | None = None) -> pl.LazyFrame:
    """A row per post: its latest revision, with the models' verdict and any review. By default in `UNCLOAK_HOME`."""
    warehouse = warehouse or Warehouse(Settings.from_env().home)
    eligible = eligible_scores(warehouse)
    decided = (
        strongest_first(eligible, INPUT)
        .group_by(INPUT)
        .agg(pl.col("status", "rests_on", *_OF_DECIDER).first(), pl.col(_OF_ANY).first(ignore_nulls=True))
    )
    details = {
        "groups": pl.when(~_CLEARED).then(pl.coalesce("review_groups", "groups")),
        "lifted": pl.when(_LIFTED).then(WHY_LIFTED + pl.col("rests_on").list.join(", ")),
    }
    of_models = ["status", *_OF_DECIDER, *_OF_ANY, "reclaimed"]
    return (
        with_reviews(with_slur_uses(current_posts(warehouse), eligible), overruling_reviews(warehouse))
        .join(decided, on=INPUT, how="left")
        .with_columns(pl.col("status").fill_null("pending"), **OVERRULED | details)
        .select(*_OF_POST, *of_models, *_CONTEXT, "model_flagged", *_OF_REVIEW, "lifted")
    )


def verdicts_sql(warehouse: Warehouse) -> str:
    """DuckDB statements that define the view `verdicts`, which equals `current_verdicts`."""
    upgrade_verdict_tables(warehouse)
    if not all(map(warehouse.files, (POSTS, SCORES, CHAMPIONS))):
        raise UncloakError("Nothing has been scored here yet. Run: uncloak score")

    def table(spec: TableSpec) -> str:
        folder = glob.escape(str(warehouse.root / spec.name)).replace("'", "''")
        return f"read_parquet('{folder}/[0-9]*-????????.parquet', hive_partitioning = false)"

    def columns(table: str, names: Iterable[str]) -> str:
        return ", ".join(f"{table}.{name}" for name in names)

    return f"""\
CREATE OR REPLACE TEMP VIEW verdicts AS
WITH champions AS (FROM {table(CHAMPIONS)}),
tenures AS (
    SELECT model, model_version, model_digest AS champion_digest, max(since) AS since FROM champions
    WHERE model IN (SELECT model FROM champions WHERE since = (SELECT max(since) FROM champions))
    GROUP BY ALL),
production AS (
    FROM {table(SCORES)} JOIN tenures USING (model, model_version)
    WHERE trial IS NOT TRUE AND coalesce(model_digest = champion_digest, true)
    QUALIFY 1 = row_number() OVER (
        PARTITION BY source, post_id, input_hash, model ORDER BY status = 'ok' DESC, since DESC)),
decided AS (
    SELECT * REPLACE (
        first_value(spans IGNORE NULLS) OVER strongest_first AS spans,
        first_value(quads IGNORE NULLS) OVER strongest_first AS quads)
    FROM production
    WINDOW strongest_first AS (
        PARTITION BY source, post_id, input_hash
        ORDER BY status = 'ok' DESC, (quads IS NULL OR trial IS NULL) DESC, flagged DESC, rests_on IS NULL DESC,
            score DESC, model DESC
        ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)
    QUALIFY 1 = row_number() OVER strongest_first),
reclaim AS (
    SELECT source, post_id, input_hash AS content_hash, bool_and(reclaimed) AS reclaimed,
        flatten(list(harmless_slurs)) AS harmless_slurs
    FROM production WHERE reclaimed IS NOT NULL GROUP BY ALL),
posts AS (
    FROM {table(POSTS)}
    QUALIFY revision = max(revision) OVER (PARTITION BY source, post_id)),
reviews AS (
    SELECT *, row_number() OVER (ORDER BY {", ".join(_REVIEW_ORDER)}) AS number FROM {table(REVIEWS)}
    WHERE reviewer IS NOT NULL),
own AS (SELECT source, post_id, input_hash, max(number) AS number FROM reviews GROUP BY ALL),
of_copy AS (SELECT input_hash, max(number) AS number FROM reviews GROUP BY ALL),
by_models AS (
    SELECT {columns("posts", _OF_POST)},
        coalesce(decided.status, 'pending') AS status, {columns("decided", _OF_DECIDER + _OF_ANY)},
        reclaim.reclaimed, {columns("posts", _CONTEXT)},
        if(list_has_all(reclaim.harmless_slurs, decided.rests_on), decided.rests_on, NULL) AS lifts
    FROM posts
    LEFT JOIN decided USING (source, post_id, input_hash)
    LEFT JOIN reclaim USING (source, post_id, content_hash))
SELECT
    by_models.* EXCLUDE (lifts) REPLACE (
        coalesce(hateful, flagged AND lifts IS NULL) AS flagged,
        if(coalesce(hateful, lifts IS NULL), coalesce(reviews.kind, by_models.kind), NULL) AS kind,
        if(coalesce(hateful, lifts IS NULL), coalesce(nullif(reviews.groups, []), by_models.groups), NULL) AS groups),
    by_models.flagged AS model_flagged,
    CASE hateful WHEN true THEN '{HATEFUL}' WHEN false THEN '{HARMLESS}' END AS review,
    reviewer, reviewed_at, words AS review_words,
    if(hateful IS NULL, '{WHY_LIFTED}' || array_to_string(lifts, ', '), NULL) AS lifted
FROM by_models
LEFT JOIN own USING (source, post_id, input_hash)
LEFT JOIN of_copy USING (input_hash)
LEFT JOIN reviews ON reviews.number = coalesce(own.number, of_copy.number);"""
