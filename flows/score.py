"""The `score-posts` flow: the nightly job.

A run chooses its model versions, reads its files and stores their posts. Each version then scores the posts that it has
not seen. Last come maintenance, the report and alerts. What fails is noted, the rest is done, and then the run fails.
"""

import math
from datetime import timedelta
from pathlib import Path

from prefect import flow
from prefect.runtime import flow_run

from uncloak.tasks.alerts.watch import alerting
from uncloak.tasks.nightly.ingest import read_files, store_posts, unread_files
from uncloak.tasks.nightly.lineup import choose_versions, put_in_production
from uncloak.tasks.nightly.maintain import maintain
from uncloak.tasks.nightly.options import check_budget, check_output
from uncloak.tasks.nightly.run import ScoringRun, scoring_run
from uncloak.tasks.nightly.score import export_scores, score_backlogs
from uncloak.tasks.registry.built_in import register_built_ins
from uncloak.tasks.report.publish import publish_report
from uncloak.warehouse.crawl.inbox import input_files
from uncloak.warehouse.crawl.parse import ReadOptions
from uncloak.warehouse.crawl.staging import Staged
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.scores.backlog import Scope
from uncloak.warehouse.scores.recent_verdicts import flagged_by_run
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.storage.store import Warehouse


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
) -> ScoringRun:
    """Ingest the given files, or else the inbox, then score whatever the champions have not scored.

    Args:
        paths: Files, folders or globs, as absolute paths. Default: the inbox.
        model: Try this model only (NAME, NAME@ALIAS or NAME/VERSION). With paths, their posts are not stored.
        lang: The language of posts that do not state one. Default: detect.
        source: The source of posts that do not state one.
        text_column: The column that holds the text. Default: recognise it.
        id_column: The column that holds the post's id. Default: recognise it.
        out: Also write these posts' scores to this Parquet file.
        budget_minutes: Score the newest posts for this long, and leave the rest for the next run.
    """
    settings, options = Settings.from_env(), ReadOptions(lang, source, text_column, id_column)
    warehouse, trial = Warehouse(settings.home), bool(model and paths)
    inbox = not (paths or model)
    with alerting(flow_run.id, inbox, settings), scoring_run(flow_run.id, inbox, settings) as run:
        with run.containing("A built-in model could not be registered."):
            register_built_ins(model, settings)
        with run.containing():
            deadline = _deadline(run, budget_minutes, settings)
            lineup = choose_versions(model, settings)
            run.problems += lineup.unresolved.values()
            staged = _read(run, paths, out, options, settings)
            if not trial:
                _store(run, staged, settings, keep=bool(out))
            if not model:
                put_in_production(lineup, run.id, settings)
            since = None if settings.rescore_days is None else run.started_at - timedelta(settings.rescore_days)
            scope = Scope([batch.posts for batch in staged], urgent=bool(out), trial=trial, since=since)
            run.add(score_backlogs(lineup, scope, deadline, run.id, settings))
            if out and not lineup.unresolved and not any(outcome.broken for outcome in run.outcomes):
                export_scores(scope.given, lineup, Path(out), settings)
            if not model:  # Where several champions read a post, one decides.
                with warehouse.lock():
                    run.flagged = flagged_by_run(warehouse, run.id)
        if run.inbox or (run.outcomes and not model):
            with run.containing("Retention and compaction failed."), warehouse.lock():
                maintain(settings)
            with run.containing("The report failed."), warehouse.lock():
                publish_report(settings, run.row())
    return run


def _deadline(run: ScoringRun, minutes: float | None, settings: Settings) -> float:
    minutes = settings.budget_minutes if minutes is None else minutes
    check_budget(minutes)
    return math.inf if minutes is None else run.started_at.timestamp() + 60 * minutes


def _read(
    run: ScoringRun, paths: list[str] | None, out: str | None, options: ReadOptions, settings: Settings
) -> list[Staged]:
    """Parse the run's files. An unreadable one stops a run that names it; in the inbox it is only a problem."""
    settings.home.inbox.mkdir(parents=True, exist_ok=True)
    files: list[Path] = []
    if paths or out:
        files = input_files(map(Path, paths) if paths else [settings.inbox])
    else:
        with run.containing("The inbox could not be read."), Warehouse(settings.home).lock():
            files = unread_files(input_files([settings.inbox]), options, settings)
    if out:
        check_output(Path(out).resolve(), files, settings)
    staged, problems = read_files(files, options, settings, settings.home.run_scratch)
    if problems and paths:
        raise UncloakError(problems[0])
    run.problems += problems
    return staged


def _store(run: ScoringRun, staged: list[Staged], settings: Settings, keep: bool) -> None:
    """Store the parsed posts. Unless `--out` needs them, their files go at once, since `forget` does not reach them."""
    with Warehouse(settings.home).lock():
        run.ingested = store_posts(staged, run.id, settings)
        if not keep:
            for batch in staged:
                batch.posts.unlink()
                batch.rejects.unlink()
