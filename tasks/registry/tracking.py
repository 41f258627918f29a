"""Writes a training run, and the model that came of it, to MLflow."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from importlib.metadata import version as installed
from pathlib import Path
from typing import Any

import mlflow
import pandas as pd
import polars as pl
from mlflow.entities import Dataset, DatasetInput, InputTag, Metric
from mlflow.utils.time import get_current_time_millis
from prefect.artifacts import create_link_artifact
from prefect.runtime import flow_run

from uncloak.models.bundle import Bundle, Manifest
from uncloak.models.job import Lineage
from uncloak.models.metrics.measures import HEADLINE, Metrics
from uncloak.models.recipes.schema import Recipe
from uncloak.tasks.registry import plots
from uncloak.tasks.registry.versions import Registry, Version, bundle_digest
from uncloak.tasks.request import Request
from uncloak.tasks.servers import links
from uncloak.tasks.serving import signature
from uncloak.warehouse.inputs.featurizer_files import FeaturizerFiles

_REQUIREMENTS = ("mlflow", "numpy", "pandas", "pyarrow", "torch", "transformers")


@contextmanager
def tracked_run(registry: Registry, name: str, memo: Path | None = None) -> Iterator[None]:
    """An MLflow run, linked to and from the current flow run if there is one.

    The file `memo` keeps the run's id, so that a resumed training continues the same run.
    """
    earlier = memo.read_text() if memo and memo.exists() else None
    with registry.run(earlier if registry.has_run(earlier) else None, name) as run:
        if memo:
            memo.write_text(run.info.run_id)
        mlflow.set_tag("uncloak.version", installed("uncloak"))
        if flow_run.id:
            url = links.flow_run(flow_run.id)
            mlflow.set_tags({"prefect.flow_run_id": flow_run.id, "prefect.flow_run_url": url})
            mlflow.set_tag("mlflow.note.content", f"[Prefect flow run]({url})")
            create_link_artifact(links.mlflow_run(registry.settings, run.info), f"{name} in MLflow")
        yield


def log_inputs(recipe: Recipe, lineage: Lineage) -> None:
    """Log what a training starts from: its recipe, its datasets and their checks."""
    mlflow.log_params(dict(_flat(asdict(recipe))) | {f"{k}_fingerprint": v for k, v in lineage.fingerprints.items()})
    mlflow.set_tags({"licence": lineage.licence, "lang": recipe.lang})
    mlflow.log_dict(asdict(recipe), "recipe.json")
    mlflow.log_dict(lineage.data_check, "split/data_check.json")
    mlflow.log_dict(lineage.balance, "split/balance.json")
    mlflow.log_figure(plots.split_balance(lineage.balance), "plots/split_balance.png")
    source = json.dumps({"uri": f"warehouse/splits/{lineage.files['split']}"})
    datasets = [
        DatasetInput(
            Dataset(
                f"{lineage.dataset}-{split}",
                lineage.fingerprints["split"],
                "local",
                source,
                None,
                json.dumps({"num_rows": size}),
            ),
            [InputTag("mlflow.data.context", split)],
        )
        for split, size in lineage.sizes.items()
    ]
    mlflow.MlflowClient().log_inputs(_run_id(), datasets)


def log_curve(curve: Sequence[Metrics]) -> None:
    """Log the epochs that the run does not have yet."""
    client, now = mlflow.MlflowClient(), get_current_time_millis()
    logged = len(client.get_metric_history(_run_id(), "epoch/train_loss"))
    for epoch, point in enumerate(curve[logged:], logged + 1):
        client.log_batch(_run_id(), [Metric(f"epoch/{name}", value, now, epoch) for name, value in point.items()])


def log_lexicon(path: Path, fingerprint: str, terms: int) -> None:
    """Log a lexicon that was built without a training."""
    _log_terms(path)
    mlflow.log_param("lexicon_fingerprint", fingerprint)
    mlflow.log_metric("lexicon_terms", terms)


def log_outside_suite(figures: Mapping[str, Mapping[str, float]]) -> None:
    """Log results on posts from other sources than the training data, by row, such as `report/sccd`."""
    _log_rows(figures, "outside/{row}/{name}")
    table = pd.DataFrame([{"row": row, **values} for row, values in figures.items()])
    mlflow.log_table(table, "outside_suite.json")


def register(registry: Registry, bundle: Bundle, name: str, request: Request | None = None) -> Version:
    """Log the bundle and its results. The new version has no alias yet: that is for the promotion check."""
    recipe, manifest = bundle.recipe, bundle.manifest
    log_curve(manifest.curve)
    _log_rows(manifest.metrics, "{row}_{name}")
    mlflow.log_metrics({f"threshold_{kind}": value for kind, value in asdict(manifest.thresholds).items()})
    mlflow.log_figure(plots.curves(manifest.curve, HEADLINE[recipe.output]), "plots/curves.png")
    _log_checks(manifest)
    _log_terms(FeaturizerFiles(bundle.featurizer).lexicon)
    mlflow.log_artifact(str(bundle.splits), "split")
    mlflow.set_tag("hardware", manifest.hardware)
    logged = mlflow.pyfunc.log_model(
        name=name.replace("+", "-"),
        python_model=str(Path(__file__).with_name("pyfunc.py")),
        artifacts={"bundle": str(bundle.folder)},
        signature=signature(recipe.features.bio),
        input_example=pd.DataFrame({"text": ["The text of a post."]}),
        # uncloak itself is not listed: that name on PyPI is not this project's.
        pip_requirements=[f"{package}=={installed(package).partition('+')[0]}" for package in _REQUIREMENTS],
    )
    tags = {
        "lang": ",".join(bundle.languages),
        "reads": "text,bio" if recipe.reclaims else "text",
        "fast_tier": "on" if manifest.fast_tier else "off",
        "licence": manifest.lineage.licence,
        "dataset": manifest.lineage.dataset,
        "backbone": recipe.backbone,
        "digest": bundle_digest(bundle.folder),
        "request": json.dumps((asdict(request) if request else manifest.lineage.request) | {"name": name}),
    }
    if parents := manifest.lineage.parents:
        tags["continues"] = parents[-1]["version"]
    if not registry.client.search_registered_models(f"name = '{name}'"):
        registry.client.create_registered_model(name)
    version = registry.client.create_model_version(name, logged.model_uri, _run_id(), tags, model_id=logged.model_id)
    return registry.resolve(f"{name}/{version.version}")


def log_cross_validation(recipe: Recipe, runs: Sequence[Manifest], summary: Mapping[str, Metrics]) -> None:
    """Log the figures of each fold and seed, and their summary."""
    mlflow.log_params(dict(_flat(asdict(recipe))))
    _log_rows(summary, "{row}_{name}")
    mlflow.log_dict({"runs": [run.metrics for run in runs]}, "runs.json")


def _log_terms(lexicon: Path) -> None:
    """Log a lexicon's file, and its terms as a table that MLflow's UI can show."""
    mlflow.log_artifact(str(lexicon), "lexicon")
    terms = pl.read_parquet(lexicon, glob=False).with_columns(pl.col("categories").list.join(" "))
    mlflow.log_table(terms.to_pandas(), "lexicon/terms.json")


def _log_checks(manifest: Manifest) -> None:
    """Log robustness, reliability, the fast tier's limits and the totals of the proxy labels."""
    mlflow.log_metrics({f"fast_tier/{name}": value for name, value in manifest.fast_tier_gate.items()})
    mlflow.log_metrics(manifest.lineage.proxy_totals)
    if manifest.reliability:
        mlflow.log_figure(plots.reliability(manifest.reliability), "plots/reliability.png")
    tables = manifest.robustness.items()
    if rows := [{"side": split, "disguise": name, **row} for split, table in tables for name, row in table.items()]:
        mlflow.log_table(pd.DataFrame(rows), "robustness.json")
    tested = manifest.robustness.get("test", {}).items()
    mlflow.log_metrics({f"robustness/{name}/{key}": row[key] for name, row in tested for key in row.keys() - {"posts"}})


def _log_rows(rows: Mapping[str, Mapping[str, float]], key: str) -> None:
    """Log a table as metrics, named by the template `key`."""
    mlflow.log_metrics({key.format(row=row, name=name): value for row in rows for name, value in rows[row].items()})


def _run_id() -> str:
    run = mlflow.active_run()
    assert run is not None
    return run.info.run_id


def _flat(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Recipe keys as `--set` spells them."""
    if isinstance(value, Mapping) or key == "stages":
        for part, inner in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _flat(inner, f"{key}.{part}".lstrip("."))
    else:
        yield key, value
