"""Removes posts from everything that uncloak keeps."""

import html
import os
import re
import shutil
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import polars as pl
import pyarrow as pa
from mlflow.entities import Run, ViewType
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from uncloak.lexicon_builder.llm.proxy_labels import forget_texts
from uncloak.tasks.registry.versions import Registry
from uncloak.warehouse.crawl.tombstones import add_tombstones, remove_rows
from uncloak.warehouse.inputs.examples import text_key
from uncloak.warehouse.maintenance import forget as forgetting
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.storage.store import Warehouse
from uncloak.warehouse.tables.columns import POST
from uncloak.warehouse.tables.crawl import POSTS


@dataclass(frozen=True)
class Forgotten:
    posts: int
    absent: pl.DataFrame
    """The named posts that were not stored. Those with a source are kept out all the same."""
    twins: int
    """Other posts that have the text of a forgotten one, and stay."""
    rows: Counter[str]
    files: Counter[str]


def forget(named: Iterable[forgetting.Named], settings: Settings) -> Forgotten:
    """The posts themselves go last. Their text finds the copies, so after a failure the same call finishes the work."""
    warehouse = Warehouse(settings.home)
    with warehouse.lock():
        wanted = forgetting.with_sources(warehouse, named)
        posts = wanted.drop_nulls()
        stored = warehouse.scan(POSTS).join(posts.lazy(), on=POST, how="semi").select(*POST, "text").collect()
        ids, texts = set(posts["post_id"]), {text for text in stored["text"] if text.strip()}
        keys, shows = set(map(text_key, texts)), _shows_any(ids, texts)
        add_tombstones(warehouse, posts, POST)
        forget_texts(settings, texts)
        files = forgetting.forget_training_copies(warehouse, keys)
        files["training jobs"] = _delete_jobs(settings, keys)
        files["reports"] = _delete_reports(settings, shows)
        files["reports in MLflow"] = _delete_logged_reports(settings, shows, warehouse.scratch)
        forgetting.forget_examples(warehouse, posts)
        rows = Counter(rejects=forgetting.forget_rejects(warehouse, ids, texts)) + remove_rows(warehouse, posts)
        twins = warehouse.scan(POSTS).filter(pl.col("text").is_in(list(texts))).select(POST).unique().collect()
    return Forgotten(stored.n_unique(POST), wanted.join(stored, on=POST, how="anti"), len(twins), rows, +files)


def _delete_jobs(settings: Settings, keys: Collection[str]) -> int:
    """Those of unfinished trainings. A finished one has removed its own."""

    def holds_text(job: Path) -> bool:
        try:
            return any(forgetting.holds_text(file, keys) for file in job.glob("*.parquet"))
        except pa.ArrowInvalid:  # A kill cut the file off, and the job is of no use.
            return True

    jobs = [
        job
        for folder in (settings.home.jobs, settings.home.private_jobs)
        for job in folder.glob("*")
        if holds_text(job)
    ]
    for job in jobs:
        shutil.rmtree(job)
    return len(jobs)


def _shows_any(ids: Collection[str], texts: Collection[str]) -> Callable[[Path], bool]:
    """A report names each post that it shows, and may show the same text under another post's id."""
    openings = [text.strip()[: forgetting.OPENING] for text in texts]
    short_ids = {post_id[: forgetting.OPENING] for post_id in ids}

    def shows(report: Path) -> bool:
        page = report.read_bytes().decode(errors="replace")
        names = {html.unescape(name)[: forgetting.OPENING] for name in re.findall("([^>]*)</bdi>", page)}
        plain = html.unescape(re.sub("<[^>]*>", "", page))
        return not names.isdisjoint(short_ids) or bool(
            openings and pl.Series([plain]).str.contains_any(openings).item()
        )

    return shows


def _delete_reports(settings: Settings, shows: Callable[[Path], bool]) -> int:
    reports = [file for file in settings.home.reports.glob("*") if file.is_file() and shows(file)]
    for report in reports:
        report.unlink()
    return len(reports)


def _delete_logged_reports(settings: Settings, shows: Callable[[Path], bool], scratch: Path) -> int:
    if not (os.environ.get("MLFLOW_TRACKING_URI") or settings.home.mlflow.exists()):
        return 0
    deleted = 0
    for run in _runs(Registry(settings)):
        artifacts = get_artifact_repository(run.info.artifact_uri)
        for report in artifacts.list_artifacts("report"):
            if shows(Path(artifacts.download_artifacts(report.path, str(scratch)))):
                artifacts.delete_artifacts(report.path)
                deleted += 1
    return deleted


def _runs(registry: Registry) -> Iterator[Run]:
    """Also those deleted in the UI, which keep their artifacts."""
    token = None
    while True:
        page = registry.client.search_runs([registry.experiment_id()], run_view_type=ViewType.ALL, page_token=token)
        yield from page
        if not (token := page.token):
            return
