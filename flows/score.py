"""The `score-posts` flow: the nightly job."""

import logging
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from prefect import flow
from prefect.runtime import flow_run

from uncloak.tasks.ingesting import read_files, store_posts
from uncloak.tasks.registry import Registry, Version
from uncloak.tasks.scoring import export_scores, score_backlog
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.ingest import Counts, deliveries, delivery, input_files
from uncloak.warehouse.posts import ReadOptions
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.store import Warehouse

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
) -> Night:
    """Ingest the given files, or else the inbox, then score whatever the champions have not scored."""
    settings, options = Settings.from_env(), ReadOptions(lang, source, text_column, id_column)
    warehouse = Warehouse(settings.home)
    (settings.home / "inbox").mkdir(parents=True, exist_ok=True)
    files = input_files([Path(path) for path in paths] if paths else [settings.inbox])
    if out:
        _check_output(Path(out), files, settings)
    versions = _versions(model, settings)
    with warehouse.lock():
        if not (paths or out):
            known = deliveries(warehouse)
            files = [file for file in files if delivery(file, options) not in known]
        staged, problems = read_files(files, options, settings)
        if problems and paths:
            raise UncloakError(problems[0])
        night = Night(store_posts(staged, flow_run.id, settings), {})
        only = staged if model and paths else None  # Trying a model on a file must not re-score the whole crawl.
        for version in versions:
            counts = score_backlog(version, [each.lang for each in versions], only, flow_run.id, settings)
            log.info("%s: %s", version, _summary(counts))
            night.scored[str(version)] = counts
        if out:
            export_scores(staged, versions, Path(out), settings)
    if problems:  # One bad file in the inbox does not hold up the others, but it must not pass unnoticed either.
        raise UncloakError(f"{problems[0]} ({len(problems)} unreadable in the inbox; all other files were scored.)")
    return night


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


def _summary(counts: Counter[str]) -> str:
    skipped = "".join(f", {counts[status]:,} {status}" for status in sorted(counts.keys() - {"ok", "flagged"}))
    return f"scored {counts['ok']:,} posts, {counts['flagged']:,} flagged{skipped}"
