"""One current verdict per post. docs/warehouse.md states the rule, and `verdicts_sql` is the same rule for DuckDB."""

from collections.abc import Iterable
from datetime import UTC, datetime

import polars as pl

from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.storage.store import Warehouse
from uncloak.warehouse.tables.columns import POST
from uncloak.warehouse.tables.crawl import POSTS
from uncloak.warehouse.tables.scores import CHAMPIONS, SCORES

_VERSION = ["model", "model_version"]
_OF_POST = [*POST, "revision", "text", "lang", "bio", "created_at", "ingested_at", "input_hash"]
_OF_DECIDER = [
    "status",
    "score",
    "flagged",
    *_VERSION,
    "scored_by",
    "scored_at",
    "lexicon_hits",
    "kind",
    "groups",
    "quoted",
]
_OF_ANY = ["spans", "quads"]
_SINCE, _OK = pl.col("since"), pl.col("status") == "ok"


def record_champions(warehouse: Warehouse, champions: Iterable[tuple[str, int]], run_id: str) -> None:
    """Note which (name, version) pairs are in production, if that has changed. Call it under the lock."""
    versions = set(champions)
    if versions != current_champions(warehouse):
        lineage = {"since": datetime.now(UTC), "run_id": run_id}
        rows = ({"model": name, "model_version": number, **lineage} for name, number in sorted(versions))
        warehouse.append(CHAMPIONS, CHAMPIONS.from_rows(rows))


def current_champions(warehouse: Warehouse) -> set[tuple[str, int]]:
    """As of the last run. An alias that was moved since then counts from the next one."""
    return set(warehouse.scan(CHAMPIONS).filter(_SINCE.eq(_SINCE.max())).select(_VERSION).collect().rows())


def current_posts(warehouse: Warehouse) -> pl.LazyFrame:
    """The latest revision of each post."""
    posts = warehouse.scan(POSTS)
    edited = posts.filter(pl.col("revision") > 1).group_by(POST).agg(latest=pl.col("revision").max())  # Few are.
    latest = pl.col("revision") == pl.col("latest").fill_null(1)
    return posts.join(edited, on=POST, how="left").filter(latest).drop("latest")


def production_scores(warehouse: Warehouse) -> pl.LazyFrame:
    """Per input and model in production, the row of the version that was champion last, among those that scored it."""
    scores = warehouse.scan(SCORES).join(tenures(warehouse), on=_VERSION)
    ranked = scores.sort(_OK, _SINCE, descending=True)
    return ranked.unique([*POST, "input_hash", "model"], keep="first").drop("since")


def current_verdicts(warehouse: Warehouse | None = None) -> pl.LazyFrame:
    """A row per post: its latest revision and the verdict of the models in production. By default in `UNCLOAK_HOME`.

    A model that flags the post decides, else the one with the highest score. Until one has a row, it is `pending`.
    """
    warehouse = warehouse or Warehouse(Settings.from_env().home)
    scores = production_scores(warehouse)
    strongest_first = [_OK, "flagged", "score", "model"]
    decided = (
        scores.sort(strongest_first, descending=True, nulls_last=True)
        .group_by(*POST, "input_hash")
        .agg(pl.col(_OF_DECIDER).first(), pl.col(_OF_ANY).first(ignore_nulls=True))
    )
    # Models of reclaimed use also read the biography, so their rows carry the post's `content_hash`.
    reclaimed = (
        scores.filter(pl.col("reclaimed").is_not_null())
        .group_by(*POST, content_hash="input_hash")
        .agg(pl.col("reclaimed").all())
    )
    return (
        current_posts(warehouse)
        .join(decided, on=[*POST, "input_hash"], how="left")
        .join(reclaimed, on=[*POST, "content_hash"], how="left")
        .select(*_OF_POST, *_OF_DECIDER, *_OF_ANY, "reclaimed")
        .with_columns(pl.col("status").fill_null("pending"))
    )


def verdicts_sql(warehouse: Warehouse) -> str:
    """DuckDB statements that define the view `verdicts`, which equals `current_verdicts`."""
    specs = (POSTS, SCORES, CHAMPIONS)
    if not all(map(warehouse.files, specs)):
        raise UncloakError("This release has not scored anything here yet. Run: uncloak score")
    posts, scores, champions = (str(warehouse.root / spec.name / "*.parquet").replace("'", "''") for spec in specs)
    return f"""\
CREATE OR REPLACE TEMP VIEW verdicts AS
WITH champions AS (FROM '{champions}'),
tenures AS (
    SELECT model, model_version, max(since) AS since FROM champions
    WHERE model IN (SELECT model FROM champions WHERE since = (SELECT max(since) FROM champions))
    GROUP BY ALL),
production AS (
    FROM '{scores}' JOIN tenures USING (model, model_version)
    QUALIFY 1 = row_number() OVER (
        PARTITION BY source, post_id, input_hash, model ORDER BY status = 'ok' DESC, since DESC)),
decided AS (
    SELECT * REPLACE (
        first_value(spans IGNORE NULLS) OVER strongest_first AS spans,
        first_value(quads IGNORE NULLS) OVER strongest_first AS quads)
    FROM production
    WINDOW strongest_first AS (
        PARTITION BY source, post_id, input_hash ORDER BY status = 'ok' DESC, flagged DESC, score DESC, model DESC
        ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)
    QUALIFY 1 = row_number() OVER strongest_first),
reclaim AS (
    SELECT source, post_id, input_hash AS content_hash, bool_and(reclaimed) AS reclaimed FROM production GROUP BY ALL),
posts AS (FROM '{posts}' QUALIFY revision = max(revision) OVER (PARTITION BY source, post_id))
SELECT {", ".join(f"posts.{name}" for name in _OF_POST)},
    coalesce(status, 'pending') AS status, {", ".join(f'"{name}"' for name in _OF_DECIDER[1:] + _OF_ANY)}, reclaim.reclaimed
FROM posts
LEFT JOIN decided USING (source, post_id, input_hash)
LEFT JOIN reclaim USING (source, post_id, content_hash);"""


def tenures(warehouse: Warehouse) -> pl.LazyFrame:
    """The versions, present and past, of the models now in production, each with when it was last made champion."""
    if warehouse.files(CHAMPIONS):
        champions = warehouse.scan(CHAMPIONS)
        in_production = champions.filter(_SINCE.eq(_SINCE.max()))
        return champions.join(in_production, on="model", how="semi").group_by(_VERSION).agg(_SINCE.max())
    # Release 0.1.0 kept no record, but its champions scored every post, which an experiment on a file did not.
    scores = warehouse.scan(SCORES).filter(pl.col("model").is_in(Settings.from_env().models))
    return scores.group_by(_VERSION).len("since").sort("since", "model_version").unique("model", keep="last")
