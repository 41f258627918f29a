"""The contenders of speed.py. Each is set up once in a process of its own, and then runs laps."""

import gc
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr
from io import StringIO
from pathlib import Path
from typing import Any, NamedTuple

import peers
import pyarrow.parquet as pq

from uncloak.models.bundle import Bundle
from uncloak.models.hardware import Hardware, keep_freed_memory
from uncloak.models.metrics.measures import headline, measure
from uncloak.models.scoring.cascade import Cascade, Decision
from uncloak.tasks.predictor import Predictor
from uncloak.warehouse.records import Annotation, Example
from uncloak.warehouse.settings import Settings

Rows = list[dict[str, Any]]
Run = Callable[[list[str]], tuple[float, Rows]]
"""Texts to the seconds that they took, and their verdicts if there are any to judge."""


class Race(NamedTuple):
    """What every contender is given: the model, texts to warm up on, and folders to work in."""

    folder: Path
    peer_folder: Path
    warm_up: list[str]
    exports: Path
    scratch: Path
    model: str
    registry: str


class Lap(NamedTuple):
    """The figures of one contender's pass over its posts."""

    posts: int
    rate: float
    memory: float
    f1: float | None
    passed_on: float | None


def _timed(score: Callable[[list[str]], Any], rows: Callable[[Any], Rows]) -> Run:
    def run(texts: list[str]) -> tuple[float, Rows]:
        started = time.perf_counter()
        output = score(texts)
        return time.perf_counter() - started, rows(output)

    return run


def peer(build: Callable[[Bundle, list[str], Path], peers.Score], race: Race) -> Run:
    """One of the peers, as `build` sets it up."""
    bundle = Bundle(race.peer_folder)
    calibrated, judged = bundle.manifest.thresholds.calibrated, peers.has_head(bundle)
    return _timed(
        build(bundle, race.warm_up, race.exports),
        lambda scores: [Annotation(calibrated(score)).to_row() for score in scores if judged],
    )


def predictor(fast_tier: bool, race: Race) -> Run:
    """Our predictor, called directly, with the allocator tuned as our commands tune it."""
    keep_freed_memory()
    hardware = Hardware.choose(precision=Settings.from_env().precision)
    return _timed(Predictor(race.folder, hardware, fast_tier).verdicts, lambda table: table.to_pylist())


def mlflow_model(race: Race) -> Run:
    """Our model, loaded and called through MLflow."""
    import mlflow
    import pandas as pd

    mlflow.set_tracking_uri(race.registry)
    model = mlflow.pyfunc.load_model(f"models:/{race.model}")
    return _timed(lambda texts: model.predict(pd.DataFrame({"text": texts})), lambda frame: frame.to_dict("records"))


def command(race: Race, routed: bool = False) -> Run:
    """`uncloak score` on an empty warehouse, audit included. Start-up is its time for a single post, and is taken off.

    It is called again and again in one process, since the jitter of Python's and Prefect's start would drown a lap.
    """
    from uncloak.flows.cli import app

    home = _enter_new_home(race)
    language = [] if routed else ["--lang", Bundle(race.folder).recipe.lang]

    def seconds(texts: list[str]) -> float:
        arguments, started = _deliver(texts, home, race), time.perf_counter()
        with redirect_stderr(StringIO()):
            app([*arguments, *language], standalone_mode=False)
        return time.perf_counter() - started

    def run(texts: list[str]) -> tuple[float, Rows]:
        before, whole = seconds(texts[:1]), seconds(texts)
        rows = pq.read_table(home / "scores.parquet").to_pylist()
        return whole - min(before, seconds(texts[:1])), rows

    return run


def command_without_model(race: Race) -> Run:
    """`uncloak score` with a model that answers at once, which times all that is around the model."""
    Cascade.stream = lambda _, chunks: [Decision(Annotation(0.5), "full") for texts, _ in chunks for _ in texts]
    Cascade.audit = lambda *_: None
    run = command(race, routed=True)
    return lambda texts: (run(texts)[0], [])


def start_up(race: Race) -> float:
    """The seconds that the command takes for a single post in a new process.

    A home's first run also sets Prefect up, so it runs twice.
    """
    home = _enter_new_home(race)
    for _ in range(2):
        arguments, started = _deliver(race.warm_up[:1], home, race), time.perf_counter()
        subprocess.run([Path(sys.executable).with_name("uncloak"), *arguments], check=True, capture_output=True)
    return time.perf_counter() - started


def _enter_new_home(race: Race) -> Path:
    home = tempfile.mkdtemp(dir=race.scratch)
    os.environ.update(UNCLOAK_HOME=home, MLFLOW_TRACKING_URI=race.registry, PREFECT_API_URL="")
    return Path(home)


def _deliver(texts: list[str], home: Path, race: Race) -> list[str]:
    """Empty the warehouse, and return the arguments that score `texts`."""
    shutil.rmtree(home / "warehouse", ignore_errors=True)
    lines = [json.dumps({"id": number, "text": text}) + "\n" for number, text in enumerate(texts)]
    (home / "inbox").mkdir(exist_ok=True)  # With `--model`, posts that are given by path would not be stored.
    (home / "inbox" / "posts.jsonl").write_text("".join(lines))
    return ["score", "--model", race.model, "--out", str(home / "scores.parquet")]


_entered: tuple[Run, Bundle]


def enter(build: Callable[[Race], Run], race: Race) -> None:
    """Set a contender up in this process, and warm it up."""
    global _entered
    _entered = build(race), Bundle(race.folder)
    _entered[0](race.warm_up)
    gc.freeze()


def lap(examples: Sequence[Example]) -> Lap:
    """Have this process's contender score the posts."""
    run, bundle = _entered
    seconds, rows = run([example.text for example in examples])
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    tiers = [row["scored_by"] == "full" for row in rows if "scored_by" in row]
    f1 = _test_f1(bundle, examples, rows) if rows else None
    return Lap(len(examples), len(examples) / seconds, memory, f1, sum(tiers) / len(tiers) if tiers else None)


def _test_f1(bundle: Bundle, examples: Sequence[Example], rows: Rows) -> float:
    tested = [example for example in examples if example.split == "test"]
    output = bundle.recipe.output if all(e.gold.has(bundle.recipe.output) for e in tested) else "labels"
    predictions = [Annotation.from_row(row) for e, row in zip(examples, rows, strict=True) if e.split == "test"]
    return headline(output, measure(output, tested, predictions, bundle.manifest.thresholds.post, soft=False))
