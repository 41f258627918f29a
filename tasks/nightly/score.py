"""Tasks that bring the scores table up to date."""

import logging
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import pyarrow.parquet as pq

from uncloak.tasks.faults import quoting_no_post
from uncloak.tasks.nightly import shards
from uncloak.tasks.nightly.lineup import Lineup
from uncloak.tasks.nightly.model_run import ModelRun, Outcome
from uncloak.tasks.nightly.workers import Workers, workers
from uncloak.tasks.step import step
from uncloak.warehouse.scores.backlog import Backlog, Scope, given_scores
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.storage.atomic import atomic
from uncloak.warehouse.storage.store import Warehouse
from uncloak.warehouse.tables.scores import SCORES

log = logging.getLogger(__name__)


@step
@quoting_no_post()
def score_backlogs(lineup: Lineup, scope: Scope, deadline: float, run_id: str, settings: Settings) -> list[Outcome]:
    """Give each version its missing rows. One that fails does not hold up the others."""
    warehouse = Warehouse(settings.home)
    model_runs = [
        ModelRun(version, Backlog(warehouse, route, scope, run_id), settings)
        for version, route in zip(lineup.versions, lineup.routes(), strict=True)
    ]
    if any(model_run.has_work for model_run in model_runs):
        with workers(settings.dask) as pool:
            try:
                _take_turns(model_runs, pool, deadline)
            finally:
                shards.unload()
    outcomes = [model_run.finish() for model_run in model_runs]
    for outcome in outcomes:
        log.info("%s: %s", outcome.version, _summary(outcome.counts, outcome.backlog))
    return outcomes


@step
@quoting_no_post()
def export_scores(given: Sequence[Path], lineup: Lineup, out: Path, settings: Settings) -> None:
    """Write the score rows of these parsed posts to `out`, in their order."""
    warehouse = Warehouse(settings.home)
    with warehouse.lock(), atomic(out) as draft, pq.ParquetWriter(draft, SCORES.schema, compression="zstd") as file:
        for rows in given_scores(warehouse, given, lineup.routes()):
            file.write_table(rows.to_arrow().cast(SCORES.schema))


def _take_turns(model_runs: list[ModelRun], pool: Workers, deadline: float) -> None:
    """Give each model an equal part of the time that is left. What one does not need goes to the others."""
    while turns := _next_round(model_runs):
        for place, model_run in enumerate(turns):
            if model_run.backlog.screened_by:
                model_run.backlog.refresh()
            if model_run.has_work:
                model_run.work(pool, time.time() + (deadline - time.time()) / (len(turns) - place))
        if time.time() >= deadline:
            return


def _next_round(model_runs: list[ModelRun]) -> list[ModelRun]:
    """The models with work, the least first. One that reads what another flags comes last, even if it has none yet."""
    working = {model_run.version.name for model_run in model_runs if model_run.has_work}
    turns = [model_run for model_run in model_runs if model_run.has_work or model_run.backlog.screened_by & working]
    return sorted(turns, key=lambda model_run: (bool(model_run.backlog.screened_by), model_run.backlog.fresh))


def _summary(counts: Counter[str], backlog: int) -> str:
    skipped = "".join(f", {counts[status]:,} {status}" for status in sorted(counts.keys() - {"ok", "flagged"}))
    left = f"; {backlog:,} left for the next run" if backlog else ""
    return f"scored {counts['ok']:,} posts, {counts['flagged']:,} flagged{skipped}{left}"
