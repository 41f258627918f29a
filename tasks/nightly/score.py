"""Tasks that bring the scores table up to date."""

import logging
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from uncloak.tasks.nightly import shards
from uncloak.tasks.nightly.faults import failure
from uncloak.tasks.nightly.model_run import ModelRun, Outcome
from uncloak.tasks.nightly.workers import Workers, workers
from uncloak.tasks.registry.versions import Version
from uncloak.tasks.step import step
from uncloak.warehouse.crawl.ingest import Counts, Staged
from uncloak.warehouse.scores.backlog import Backlog, Route, Scope, given_scores
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.storage.atomic import atomic
from uncloak.warehouse.storage.store import Warehouse
from uncloak.warehouse.tables.scores import NIGHTS, SCORES

log = logging.getLogger(__name__)


@step
def score_backlogs(
    versions: Sequence[Version], scope: Scope, deadline: float, run_id: str, settings: Settings
) -> list[Outcome]:
    """Give each version its missing rows. One that fails does not hold up the others."""
    warehouse = Warehouse(settings.home)
    shifts = [
        ModelRun(version, Backlog(warehouse, route, scope, run_id), settings)
        for version, route in zip(versions, _routes(versions), strict=True)
    ]
    if waiting := [shift for shift in shifts if shift.backlog.fresh]:
        with workers(settings.dask) as pool:
            try:
                _take_turns(waiting, pool, deadline)
            finally:
                shards.unload()
    outcomes = [shift.finish() for shift in shifts]
    for outcome in outcomes:
        log.info("%s: %s", outcome.version, _summary(outcome.counts, outcome.backlog))
    return outcomes


@step
def export_scores(staged: Sequence[Staged], versions: Sequence[Version], out: Path, settings: Settings) -> None:
    with atomic(out) as draft, pq.ParquetWriter(draft, SCORES.schema, compression="zstd") as file:
        for rows in given_scores(Warehouse(settings.home), staged, _routes(versions)):
            file.write_table(rows.to_arrow().cast(SCORES.schema))


@step
def record_night(
    run_id: str,
    started_at: datetime,
    inbox: bool,
    ingested: Counts,
    outcomes: Sequence[Outcome],
    problems: Sequence[str],
    settings: Settings,
) -> None:
    models: list[dict[str, Any]] = [
        {
            "model": each.version.name,
            "model_version": each.version.number,
            "scored": each.counts["ok"],
            "flagged": each.counts["flagged"],
            "backlog": each.backlog,
            "audit": each.audit,
        }
        for each in outcomes
    ]
    totals = {name: sum(model[name] for model in models) for name in ("scored", "flagged", "backlog")}
    run = {"run_id": run_id, "started_at": started_at, "finished_at": datetime.now(UTC), "inbox": inbox}
    row = run | asdict(ingested) | totals | {"models": models, "problems": problems}
    Warehouse(settings.home).append(NIGHTS, NIGHTS.from_rows([row]))


def _routes(versions: Sequence[Version]) -> list[Route]:
    """Only a hate model takes care of a language: the reclaim model, which reads the bio, gives no verdict on hate."""
    covered = tuple(lang for version in versions if not version.reads_bio for lang in version.languages)
    return [Route(each.name, each.number, each.languages, covered, each.reads_bio) for each in versions]


def _take_turns(waiting: list[ModelRun], pool: Workers, deadline: float) -> None:
    """Each model gets an equal share of the time that is left. What one does not need goes to the others."""
    while waiting:
        waiting.sort(key=lambda shift: shift.backlog.fresh)
        for place, shift in enumerate(waiting):
            try:
                shift.work(pool, time.time() + (deadline - time.time()) / (len(waiting) - place))
            except Exception as error:
                shift.outcome.failure = failure(f"{shift.version} could not score.", error)
        unfinished = [shift for shift in waiting if shift.backlog.fresh and not shift.outcome.failure]
        waiting = unfinished if time.time() < deadline else []


def _summary(counts: Counter[str], backlog: int) -> str:
    skipped = "".join(f", {counts[status]:,} {status}" for status in sorted(counts.keys() - {"ok", "flagged"}))
    left = f"; {backlog:,} left for the next run" if backlog else ""
    return f"scored {counts['ok']:,} posts, {counts['flagged']:,} flagged{skipped}{left}"
