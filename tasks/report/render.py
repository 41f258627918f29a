"""Writes the report: one HTML file that runs no script and loads nothing."""

import json
import re
from collections.abc import Iterator, Mapping
from datetime import date, datetime
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from uncloak.tasks.faults import describe
from uncloak.tasks.registry.champions import CALIBRATION
from uncloak.tasks.registry.store import PROMOTION
from uncloak.tasks.registry.versions import CHALLENGER, Registry, Version
from uncloak.tasks.report.highlight import offending_words, segments
from uncloak.warehouse.files.write_sheet import is_web_address
from uncloak.warehouse.review.term_proposals import pending_proposals
from uncloak.warehouse.scores.nights import RunRow
from uncloak.warehouse.scores.report_figures import CHARTED_SOURCES, RANKED_DAYS, ReportFigures
from uncloak.warehouse.scores.report_posts import ReportPosts
from uncloak.warehouse.scores.spikes import find_spikes
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.storage.atomic import atomic
from uncloak.warehouse.storage.store import Warehouse

PREVALENCES = (0.01, 0.05)
FEWEST_VALIDATION_POSTS = 200
"""With fewer, a single false flag moves the expected precision by tens of points."""


def write_report(settings: Settings, run: RunRow | None = None) -> Path:
    """Write today's file, and a copy to bookmark. `run` is the scoring run that asks for it, if one does.

    Hold the warehouse lock, or a post could be shown after it is forgotten.
    """
    page = _render(ReportPosts(Warehouse(settings.home), settings.zone), settings, run)
    _save(page, "latest", settings)
    return _save(page, f"{datetime.now(settings.zone):%Y-%m-%d}", settings)


def write_report_of(day: date | None, source: str | None, settings: Settings) -> Path:
    """Write the report of one day, of one source or of both, beside the daily ones. Hold the warehouse lock."""
    posts = ReportPosts(Warehouse(settings.home), settings.zone, day, source)
    name = "-".join(["of", str(posts.day), *re.findall(r"\w+", (source or "")[:40])])
    return _save(_render(posts, settings, None), name, settings)


def _save(page: str, name: str, settings: Settings) -> Path:
    with atomic(path := settings.home.reports / f"{name}.html") as draft:
        draft.write_text(page, "utf-8")
    return path


def _render(posts: ReportPosts, settings: Settings, run: RunRow | None) -> str:
    figures = ReportFigures(posts, run)
    environment = Environment(
        loader=PackageLoader("uncloak.tasks.report"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters |= {
        "number": "{:,}".format,
        "percent": "{:.1%}".format,
        "segments": segments,
        "offending_words": offending_words,
        "local": lambda time: f"{time.astimezone(settings.zone):%Y-%m-%d %H:%M}",
    }
    environment.tests["web_address"] = is_web_address
    return environment.get_template("report.html").render(
        now=datetime.now(settings.zone),
        about=posts,
        spikes=find_spikes(posts),
        charted_sources=CHARTED_SOURCES,
        figures=figures,
        ranked_days=RANKED_DAYS,
        proposals=pending_proposals(posts.warehouse).to_dicts(),
        models=list(_models(settings, figures)),
    )


def _models(settings: Settings, figures: ReportFigures) -> Iterator[dict[str, Any]]:
    """What to say of each champion. The report must tell of a broken registry, so that does not stop it."""
    for name in settings.models:
        try:
            registry = Registry(settings)
            if champion := registry.find(name):
                yield _model(champion, registry, figures)
        except Exception as error:
            yield {"name": name, "error": describe(error)}


def _model(champion: Version, registry: Registry, figures: ReportFigures) -> dict[str, Any]:
    tags, challenger = registry.tags(champion), registry.find(f"{champion.name}@{CHALLENGER}")
    waiting = challenger is not None and challenger.number > champion.number
    validated_on = _validation_posts(champion, registry)
    return {
        "version": champion,
        "calibration": tags.get(CALIBRATION),
        "expected": {} if champion.reads_bio else expected_precision(registry.metrics(champion)),
        "validated_on": validated_on,
        "too_few": validated_on is not None and validated_on < FEWEST_VALIDATION_POSTS,
        "change": figures.change(champion.name, champion.number),
        "promotion": tags.get(PROMOTION),
        "challenger": (challenger, registry.tags(challenger).get(PROMOTION)) if challenger and waiting else None,
    }


def _validation_posts(version: Version, registry: Registry) -> int | None:
    """How many posts a version was validated on, if its MLflow run says."""
    run_id = registry.client.get_model_version(version.name, str(version.number)).run_id
    inputs = registry.client.get_run(run_id).inputs if run_id else None
    for used in inputs.dataset_inputs if inputs else ():
        if used.dataset.profile and any(tag.value == "validation" for tag in used.tags):
            return json.loads(used.dataset.profile)["num_rows"]
    return None


def expected_precision(metrics: Mapping[str, float]) -> dict[float, float]:
    """The precision at each prevalence, for a model that errs on the crawl as it did on its validation posts."""
    if not metrics.get("validation_post_recall"):
        return {}
    precision, recall, accuracy = (
        metrics[f"validation_post_{name}"] / 100 for name in ("precision", "recall", "accuracy")
    )
    # Every release logs these three, and they fix the false-positive rate. Counts are per hateful post.
    false_flags = recall / precision - recall
    harmless = (false_flags + 1 - recall) / (1 - accuracy) - 1 if false_flags else 1
    rate = false_flags / harmless
    return {share: share * recall / (share * recall + (1 - share) * rate) for share in PREVALENCES}
