"""Tasks that bring the scores table up to date."""

import logging
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import polars as pl
from tqdm import tqdm

from uncloak.tasks.registry import Registry, Version
from uncloak.tasks.step import step
from uncloak.warehouse.atomic import atomic
from uncloak.warehouse.backlog import Backlog, current_scores
from uncloak.warehouse.ingest import Staged
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.store import PART_ROWS, Warehouse

log = logging.getLogger(__name__)

COMMIT_POSTS = 4096


@step
def score_backlog(
    version: Version, languages: Sequence[str], only: Sequence[Staged] | None, run_id: str, settings: Settings
) -> Counter[str]:
    """Give `version` a row for each post in its language, and for each post in none of `languages`."""
    backlog = Backlog(Warehouse(settings.home), version.name, version.number, run_id, only)
    counts: Counter[str] = Counter()
    total, pieces = backlog.new_inputs(version.lang, COMMIT_POSTS)
    if total:
        # A night with nothing new does not pay for importing PyTorch.
        from uncloak.models.hardware import Hardware
        from uncloak.tasks.predictor import Predictor

        hardware = Hardware.choose(settings.device, settings.precision)
        predictor = Predictor(Registry(settings).bundle_folder(version), hardware)
        log.info("Scoring %d posts with %s on %s", total, version, hardware)
        with tqdm(desc=str(version), total=total, unit="post", leave=False, disable=None) as progress:
            for posts in pieces:
                counts += backlog.commit(posts.hstack(pl.DataFrame(predictor.verdicts(posts["text"].to_list()))))
                progress.update(len(posts))
    for rows in backlog.repeated_inputs(version.lang, PART_ROWS):
        counts += backlog.commit(rows)
    for rows in backlog.unsupported(languages, PART_ROWS):
        counts += backlog.commit(rows)
    return counts


@step
def export_scores(staged: Sequence[Staged], versions: Sequence[Version], out: Path, settings: Settings) -> None:
    models = [(version.name, version.number, version.lang) for version in versions]
    with atomic(out) as draft:
        current_scores(Warehouse(settings.home), staged, models).sink_parquet(draft)
