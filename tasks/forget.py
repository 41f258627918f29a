"""Deletes posts from everything that uncloak keeps. docs/warehouse.md lists the places."""

import html
import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from uncloak.lexicon_builder.llm.proxy_labels import forget_texts
from uncloak.tasks.servers.environment import embedded_mlflow_uri
from uncloak.warehouse.crawl.tombstones import add_tombstones, remove_rows
from uncloak.warehouse.crawl.traces import Traces
from uncloak.warehouse.errors import printable_path
from uncloak.warehouse.inputs.examples import text_key
from uncloak.warehouse.maintenance import forget as copies
from uncloak.warehouse.maintenance.old_messages import forget_old_messages, without_quotes
from uncloak.warehouse.maintenance.selection import Named, Selection, select
from uncloak.warehouse.scores.run_folder import forget_in_run
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.storage.store import Warehouse
from uncloak.warehouse.tables.columns import POST
from uncloak.warehouse.tables.crawl import POSTS

_SHOWN = re.compile('data-source="([^"]*)"\\s+data-post-id="([^"]*)"\\s+data-author="([^"]*)"')
_SHOWN_UP_TO_0_3 = re.compile('<bdi lang="">([^<]*)</bdi> · <bdi lang="">([^<]*)</bdi>')
_SHORTENED_TO = 79
"""Those releases showed so many characters of a long id, and an ellipsis."""


@dataclass(frozen=True)
class Forgotten:
    """What `forget` did."""

    posts: int
    absent: pl.DataFrame
    """The named posts that were not stored. They are kept out all the same."""
    same_text: int
    """Other posts that have the text of a forgotten one, and stay."""
    rows: Counter[str]
    files: Counter[str]
    problems: list[str]
    """Why a post that was meant may still be there."""


def forget(ids: Iterable[Named], settings: Settings, authors: Collection[Named] = ()) -> Forgotten:
    """Delete the posts with these ids or authors, and all copies of them.

    The posts themselves go last. Their text finds the copies, so after a failure the same call finishes the work.
    """
    home, warehouse = settings.home, Warehouse(settings.home)
    with warehouse.lock():
        wanted = select(warehouse, ids, authors)
        posts, texts = pl.concat([wanted.posts, wanted.aliases]), set(wanted.revisions["text"])
        add_tombstones(warehouse, posts, POST)
        Traces.of(posts["post_id"], texts).store(warehouse)  # Not the authors, whose later posts are welcome.
        traces = Traces.of(posts["post_id"], texts, [author for _, author in authors])
        forget_in_run(warehouse, posts)

        labelled = copies.training_texts(warehouse, wanted.revisions)
        keys = set(map(text_key, labelled))
        files = copies.forget_training_copies(warehouse, keys)
        files["training jobs"] = copies.forget_jobs(home, keys)
        forget_texts(settings, labelled)

        files.update(delete_reports(settings, _shows_any(wanted, traces)))
        forget_old_messages(warehouse, traces)
        damaged = copies.forget_set_aside(home, posts, keys, traces)
        copies.forget_examples(warehouse, posts)
        rows = Counter(rejects=copies.forget_rejects(warehouse, traces)) + remove_rows(warehouse, posts)
        same_text = warehouse.scan(POSTS).filter(pl.col("text").is_in(list(texts))).select(POST).unique().collect()
    unsearched = [
        f"{printable_path(file)} is too damaged to search, and may hold a post. Delete it." for file in damaged
    ]
    found = len(wanted.posts) - len(wanted.absent)
    return Forgotten(found, wanted.absent, len(same_text), rows, +files, wanted.problems + unsearched)


def delete_reports(settings: Settings, is_unwanted: Callable[[Path], bool]) -> Counter[str]:
    """Delete reports and their copies in MLflow, and count both.

    The embedded store is searched on disk. Its database may have lost a run, or point into the home that it came from.
    """
    home, deleted = settings.home, Counter[str]()
    for kind, reports in (
        ("reports", home.reports.glob("*")),
        ("reports in MLflow", home.mlflow_artifacts.rglob("report/*.html")),
    ):
        for report in list(reports):
            if report.is_file() and (report.suffix == ".draft" or is_unwanted(report)):
                report.unlink()
                deleted[kind] += 1
    if (os.environ.get("MLFLOW_TRACKING_URI") or embedded_mlflow_uri(settings)) != embedded_mlflow_uri(settings):
        deleted["reports in MLflow"] += _delete_on_server(settings, is_unwanted)
    return deleted


def _shows_any(wanted: Selection, traces: Traces) -> Callable[[Path], bool]:
    """A test of whether a report shows one of the posts, under its id or in an error message."""
    posts, authors = set(wanted.posts.rows()), set(wanted.authors)
    posts |= {(source, f"{post_id[:_SHORTENED_TO]}…") for source, post_id in posts}

    def shows(report: Path) -> bool:
        page = report.read_bytes().decode(errors="replace")
        for shown in _SHOWN.findall(page) or [(*post, "") for post in _SHOWN_UP_TO_0_3.findall(page)]:
            source, post_id, author = map(html.unescape, shown)
            if (source, post_id) in posts or {(source, author), (None, author)} & authors:
                return True
        text = html.unescape(page)
        return without_quotes(text, traces) != text

    return shows


def _delete_on_server(settings: Settings, is_unwanted: Callable[[Path], bool]) -> int:
    """The reports in a team's own MLflow. Experiments and runs that were deleted there keep their artifacts."""
    import mlflow  # Slow to import, and most homes do not need it.
    from mlflow.entities import ViewType
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

    from uncloak.tasks.registry.versions import Registry

    Registry(settings)  # Connects.
    experiments = [experiment.experiment_id for experiment in mlflow.search_experiments(ViewType.ALL)]
    named = "attributes.run_name LIKE 'report %'"
    deleted = 0
    for run in mlflow.search_runs(experiments, named, ViewType.ALL, output_format="list"):
        artifacts = get_artifact_repository(run.info.artifact_uri)
        for report in artifacts.list_artifacts("report"):
            if is_unwanted(Path(artifacts.download_artifacts(report.path, str(Warehouse(settings.home).scratch)))):
                artifacts.delete_artifacts(report.path)
                deleted += 1
    return deleted
