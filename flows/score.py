"""The `score-posts` flow: the nightly job."""

import logging
import math
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from prefect import flow
from prefect.runtime import flow_run

from uncloak.tasks.nightly.faults import failure, full_disk_errors
from uncloak.tasks.nightly.ingest import read_files, store_posts
from uncloak.tasks.nightly.maintain import maintain
from uncloak.tasks.nightly.score import export_scores, record_night, score_backlogs
from uncloak.tasks.registry.versions import Registry, Version
from uncloak.tasks.report.publish import publish_report
from uncloak.warehouse.crawl.ingest import Counts, Staged, deliveries, delivery, input_files
from uncloak.warehouse.crawl.parse import ReadOptions
from uncloak.warehouse.current import record_champions
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.scores.backlog import Scope
from uncloak.warehouse.scores.nights import add_problems
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.storage.store import Warehouse

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Night:
    ingested: Counts
    scored: dict[str, Counter[str]]
    """For each model version, its new rows by status, and how many of them are flagged."""


@flow(name="score-posts", persist_result=False)
def score_posts(
    paths: list[str] | None = None,
    model: str | None = None,
    lang: str | None = None,
    source: str | None = None,
    text_column: str | None = None,
    id_column: str | None = None,
    out: str | None = None,
    budget_minutes: float | None = None,
) -> Night:
    """Ingest the given files, or else the inbox, then score whatever the champions have not scored."""
    settings, started, run_id = Settings.from_env(), datetime.now(UTC), flow_run.id
    options, deadline = ReadOptions(lang, source, text_column, id_column), _deadline(started, budget_minutes, settings)
    warehouse = Warehouse(settings.home)
    with full_disk_errors(), warehouse.lock():
        versions = _versions(model, settings)
        staged, failures = _read(paths, out, options, settings)
        ingested = store_posts(staged, run_id, settings)
        if not model:
            record_champions(warehouse, [(each.name, each.number) for each in versions], run_id)
        since = None if settings.rescore_days is None else started - timedelta(settings.rescore_days)
        trial = bool(model and paths)  # Trying a model on a file must not re-score the whole crawl.
        outcomes = score_backlogs(
            versions, Scope(staged if out else (), staged if trial else None, since), deadline, run_id, settings
        )
        broken = [outcome.failure for outcome in outcomes if outcome.failure]
        if out and not broken:
            export_scores(staged, versions, Path(out), settings)
        failures = broken + failures
        record_night(run_id, started, not (paths or model), ingested, outcomes, list(map(str, failures)), settings)
        if not model:
            failures += _close_night(run_id, settings)
    if failures:  # One bad file or model does not hold up the others, but it must not pass unnoticed either.
        raise _summed_up(failures)
    return Night(ingested, {str(outcome.version): outcome.counts for outcome in outcomes})


def _deadline(started: datetime, minutes: float | None, settings: Settings) -> float:
    minutes = settings.budget_minutes if minutes is None else minutes
    if minutes is not None and not minutes >= 0:
        raise UncloakError(f"The budget must be a number of minutes, not {minutes}.")
    return math.inf if minutes is None else started.timestamp() + 60 * minutes


def _read(
    paths: list[str] | None, out: str | None, options: ReadOptions, settings: Settings
) -> tuple[list[Staged], list[UncloakError]]:
    """An unreadable file stops a run that names it. In the inbox it is passed over, and returned as a failure."""
    settings.home.inbox.mkdir(parents=True, exist_ok=True)
    files = input_files([Path(path) for path in paths] if paths else [settings.inbox])
    if out:
        _check_output(Path(out), files, settings)
    elif not paths:
        known = deliveries(Warehouse(settings.home))
        files = [file for file in files if delivery(file, options) not in known]
    staged, problems = read_files(files, options, settings)
    if problems and paths:
        raise UncloakError(problems[0])
    return staged, list(map(UncloakError, problems))


def _close_night(run_id: str, settings: Settings) -> list[UncloakError]:
    """The scores are committed by now, and a chore that fails does not keep the other from running."""
    failures = []
    for chore, name in ((maintain, "Retention and compaction"), (publish_report, "The report")):
        try:
            chore(settings)
        except Exception as error:
            failures.append(failure(f"{name} failed.", error))
    if failures:
        add_problems(Warehouse(settings.home), run_id, list(map(str, failures)))
    return failures


def _versions(model: str | None, settings: Settings) -> list[Version]:
    registry = Registry(settings)
    if versions := [registry.resolve(model)] if model else registry.champions():
        return versions
    raise UncloakError(f"No champion yet among {', '.join(settings.models)}. Train one first: uncloak train vi-spans")


def _check_output(out: Path, files: list[Path], settings: Settings) -> None:
    out = out.resolve()
    if out.suffix.lower() != ".parquet" or out.is_dir():
        raise UncloakError(f"--out must name a .parquet file, not {out}.")
    if out in files or any(map(out.is_relative_to, (settings.inbox, Warehouse(settings.home).root))):
        raise UncloakError(f"--out {out} is an input, or lies in the inbox or the warehouse. Choose another place.")


def _summed_up(failures: list[UncloakError]) -> UncloakError:
    first, *others = failures
    for other in others:
        log.error("%s", other)
    error = UncloakError(f"{first} ({f'{len(others)} more failed; all' if others else 'All'} else was done.)")
    error.__cause__ = first.__cause__
    return error
