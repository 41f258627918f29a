"""The contenders of speed.py. Each is set up once in a process of its own, and then runs laps."""

import gc
import json
import os
import resource
import shutil
import time
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr
from io import StringIO
from multiprocessing.util import Finalize
from pathlib import Path
from typing import Any, NamedTuple

import peers
import polars as pl
import torch

from uncloak.features.featurizer import Featurizer
from uncloak.features.pool import FeaturizerPool, featurizers
from uncloak.models.bundle import Bundle
from uncloak.models.hardware import Hardware, keep_freed_memory
from uncloak.models.metrics.linear_baseline import LinearBaseline
from uncloak.models.scoring.cascade import Cascade, Decision
from uncloak.tasks.predictor import Predictor, chunks_of
from uncloak.warehouse.current import current_verdicts, eligible_scores
from uncloak.warehouse.records import Annotation, Example
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.storage.store import Warehouse

RACED, BESIDE = "raced", "beside"
"""The names under which the race's home has the model, and the quadruple model."""

Rows = list[dict[str, Any]]
Run = Callable[[list[str]], tuple[float, Rows]]
"""Texts to the seconds that they took, and a row for each if there is any to judge."""


class Race(NamedTuple):
    """What every contender is given: the model's bundle, texts to warm up on, and the peers' exported models."""

    folder: Path
    warm_up: list[str]
    exports: Path


class Lap(NamedTuple):
    """One contender's pass over its posts."""

    rate: float
    memory: float
    rows: Rows


def _timed(score: Callable[[list[str]], Any], rows: Callable[[Any], Rows]) -> Run:
    def run(texts: list[str]) -> tuple[float, Rows]:
        started = time.perf_counter()
        output = score(texts)
        return time.perf_counter() - started, rows(output)

    return run


def _at_exit(close: Callable[[], None]) -> None:
    """Call `close` before this process waits for its children. A spawned process runs no `atexit` hooks by then."""
    Finalize(None, close, exitpriority=100)


def peer(build: Callable[[Bundle, list[str], Path], peers.Score], race: Race) -> Run:
    """One of the peers, as `build` sets it up."""
    judged = peers.has_head(bundle := Bundle(race.folder))
    return _timed(build(bundle, race.warm_up, race.exports), lambda scores: [{"score": s} for s in scores if judged])


def linear(train: Sequence[Example], race: Race) -> Run:
    """The linear baseline. It uses one core, and gives only a score."""
    baseline = LinearBaseline(train)
    return _timed(
        lambda texts: baseline.probabilities([Example(text, Annotation(), "") for text in texts]),
        lambda scores: [{"score": score} for score in scores],
    )


def full_model(race: Race) -> Run:
    """Our predictor without its fast tier, called directly, and set up as a night sets it up."""
    keep_freed_memory()
    hardware = Hardware.choose(precision=Settings.from_env().precision)
    predictor = Predictor(race.folder, hardware, False, featurizers(torch.get_num_threads()))
    _at_exit(predictor.close)
    return _timed(predictor.verdicts, lambda table: table.to_pylist())


def featurizer(processes: int, race: Race) -> Run:
    """Featurizing alone, until the windows are in the model's process."""
    bundle = Bundle(race.folder)
    pool = FeaturizerPool(Featurizer.load(bundle.recipe.features, bundle.featurizer), processes)
    _at_exit(pool.close)
    return _timed(lambda texts: list(pool.map(chunks_of([(text, None) for text in texts]))), lambda _: [])


def mlflow_model(race: Race) -> Run:
    """Our model, loaded and called through MLflow."""
    import mlflow
    import pandas as pd

    from uncloak.tasks.registry.versions import Registry

    Registry(Settings.from_env())
    model = mlflow.pyfunc.load_model(f"models:/{RACED}/1")
    return _timed(lambda texts: model.predict(pd.DataFrame({"text": texts})), lambda frame: frame.to_dict("records"))


def night(models: Sequence[str], race: Race) -> Run:
    """`uncloak score` as the nightly runs it, from the inbox to the report, with these champions.

    Its least time for one flagged post is taken off: that is the loading, from which the peers are spared too. It is
    called again and again in one process, since the jitter of Python's and Prefect's start would drown a lap.
    """
    from uncloak.flows.cli import app
    from uncloak.tasks.servers.process import tune_garbage_collector

    tune_garbage_collector()
    os.environ["UNCLOAK_MODELS"] = ",".join(models)
    home, loading = Settings.from_env().home, list[float]()

    def whole_night(texts: list[str]) -> tuple[float, Rows]:
        shutil.rmtree(home.warehouse, ignore_errors=True)
        lines = [json.dumps({"id": number, "text": text}) + "\n" for number, text in enumerate(texts)]
        (home.inbox / "posts.jsonl").write_text("".join(lines))
        started = time.perf_counter()
        with redirect_stderr(StringIO()):
            app(["score"], standalone_mode=False)
        return time.perf_counter() - started, _verdicts(Warehouse(home))

    def run(texts: list[str]) -> tuple[float, Rows]:
        seconds, rows = whole_night(texts)
        loading.append(whole_night([max(rows, key=lambda row: row["score"] or 0)["text"]])[0])
        return seconds - min(loading), rows

    return run


def night_without_model(race: Race) -> Run:
    """A night whose model answers at once, which times all that is around the model."""
    Cascade.stream = lambda _, chunks: [Decision(Annotation(0.0), "fast") for texts, _ in chunks for _ in texts]
    Cascade.audit = lambda *_: None
    run = night([RACED], race)
    return lambda texts: (run(texts)[0], [])


def _verdicts(warehouse: Warehouse) -> Rows:
    """The current verdicts in the file's order, and for each whether the quadruple model read the post."""
    read = eligible_scores(warehouse).filter("ok", model=BESIDE).select("post_id", beside=True)
    verdicts = current_verdicts(warehouse).select("post_id", "text", "score", "flagged", "scored_by")
    return verdicts.join(read, on="post_id", how="left").sort(pl.col("post_id").cast(int)).collect().to_dicts()


_run: Run


def enter(build: Callable[[Race], Run], race: Race) -> None:
    """Set a contender up in this process, and warm it up."""
    global _run
    _run = build(race)
    _run(race.warm_up)
    gc.freeze()


def lap(texts: list[str]) -> Lap:
    """Have this process's contender score the texts."""
    seconds, rows = _run(texts)
    return Lap(len(texts) / seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20, rows)
