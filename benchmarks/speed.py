"""Races a model against the peers, each in a process of its own, on the same distinct held-out posts.

    python benchmarks/speed.py zh-hate

Loading and tuning are not timed; tokenising and decoding are. A registered model is also timed through `uncloak score`.
"""

import argparse
import gc
import json
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import peers
import pyarrow.parquet as pq
import torch

from uncloak.models.bundle import Bundle
from uncloak.models.hardware import Hardware
from uncloak.models.metrics import headline, measure
from uncloak.tasks.environment import configure, embedded_mlflow_uri
from uncloak.tasks.predictor import Predictor
from uncloak.warehouse.corpora import load_corpus
from uncloak.warehouse.examples import text_key
from uncloak.warehouse.records import Annotation, Example
from uncloak.warehouse.settings import Settings

FULL = "uncloak, full model"
WITHOUT_MODEL = """
from uncloak.models.cascade import Annotation, Cascade, Decision
Cascade.__call__ = lambda self, texts, features: [Decision(Annotation(0.5), "full")] * len(texts)
Cascade.audit = lambda *_: None
"""


class Result(NamedTuple):
    posts: int
    seconds: float
    memory: float
    f1: float | None
    note: str = ""


class Race(NamedTuple):
    folder: Path
    examples: list[Example]
    warm_up: list[str]
    scratch: Path

    def f1(self, examples: Sequence[Example], predictions: Sequence[Annotation]) -> float:
        """On those of the posts that are test posts."""
        bundle = Bundle(self.folder)
        tested = zip(
            *(pair for pair in zip(examples, predictions, strict=True) if pair[0].split == "test"), strict=True
        )
        return headline(bundle.recipe.kind, measure(bundle.recipe.kind, *tested, bundle.manifest.thresholds.post))


_score: Callable[[list[str]], Any]
"""Each contender's process has its own."""


def load(build: Callable[[Bundle, list[str], Path], Callable[[list[str]], Any]], race: Race) -> None:
    global _score
    _score = build(Bundle(race.folder), race.warm_up, race.scratch)
    _score(race.warm_up)


def ours(fast_tier: bool, bundle: Bundle, *_: object) -> Callable[[list[str]], Any]:
    return Predictor(bundle.folder, Hardware.choose(precision=Settings.from_env().precision), fast_tier).verdicts


def lap(race: Race) -> Result:
    gc.freeze()
    bundle, started = Bundle(race.folder), time.perf_counter()
    output = _score([example.text for example in race.examples])
    seconds, memory = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    result = Result(len(race.examples), seconds, memory, None)
    if not isinstance(output, list):
        return _judged(race, result, race.examples, output.to_pylist(), "")
    annotations = [Annotation(bundle.manifest.thresholds.calibrated(score)) for score in output]
    return result._replace(f1=race.f1(race.examples, annotations) if peers.has_head(bundle) else None)


def _judged(race: Race, result: Result, examples: Sequence[Example], rows: list[dict[str, Any]], note: str) -> Result:
    passed_on = Counter(row["scored_by"] for row in rows)["full"] / len(rows)
    f1 = race.f1(examples, [Annotation.from_row(row) for row in rows])
    return result._replace(f1=f1, note=f"{note}{passed_on:.1%} by the full model")


def command(model: str, examples: list[Example], race: Race, prelude: str = "") -> Result:
    """`uncloak score` in a new home. Start-up is the time for a single post, and is taken off."""
    home, lang = Path(tempfile.mkdtemp(dir=race.scratch)), Bundle(race.folder).recipe.lang
    registry = os.environ.get("MLFLOW_TRACKING_URI") or embedded_mlflow_uri(Settings.from_env())
    environment = os.environ | {"UNCLOAK_HOME": str(home), "MLFLOW_TRACKING_URI": registry}

    def score(name: str, texts: list[str]) -> float:
        rows = (json.dumps({"id": f"{name}{number}", "text": text}) + "\n" for number, text in enumerate(texts))
        (home / f"{name}.jsonl").write_text("".join(rows))
        program = [sys.executable, "-c", f"{prelude}\nfrom uncloak.flows.cli import main; main()"]
        arguments = ["score", f"{name}.jsonl", "--model", model, "--out", f"{name}.parquet"]
        started = time.perf_counter()
        subprocess.run(
            program + arguments + ["--lang", lang] * (not prelude),
            cwd=home,
            env=environment,
            check=True,
            capture_output=True,
        )
        return time.perf_counter() - started

    start_up = min(score(f"one{number}", [text]) for number, text in enumerate(race.warm_up[:2]))
    seconds = score("all", [example.text for example in examples]) - start_up
    result = Result(len(examples), seconds, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20, None)
    rows = pq.read_table(home / "all.parquet").to_pylist()
    return result if prelude else _judged(race, result, examples, rows, f"start-up {start_up:.0f} s; ")


def alone(work: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def rivals(race: Race) -> dict[str, Callable[..., peers.Score]]:
    found = {"transformers.pipeline, batched": peers.pipeline, "PyTorch, length-sorted": peers.pytorch}
    if not torch.cuda.is_available():
        alone(peers.export, Bundle(race.folder), race.warm_up, race.scratch)
        found["ONNX Runtime int8"] = peers.onnx_runtime
        found |= {f"OpenVINO {precision}": partial(peers.open_vino, precision) for precision in ("bf16", "int8")}
    return found


def best_laps(builders: dict[str, Callable[..., Any]], race: Race, laps: int) -> dict[str, Result]:
    """The contenders take turns, so that a machine's changing pace favours none. Those far behind get one lap."""
    best: dict[str, Result] = {}
    with ExitStack() as stack:
        pools = {name: stack.enter_context(ProcessPoolExecutor(1, get_context("spawn"))) for name in builders}
        for number in range(laps):
            for name, pool in pools.items():
                if not number:
                    pool.submit(load, builders[name], race).result()
                    best[name] = pool.submit(lap, race).result()
                elif best[name].seconds < 1.5 * best[FULL].seconds:
                    best[name] = min(best[name], pool.submit(lap, race).result(), key=lambda result: result.seconds)
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", help="a registered model, or a bundle's folder")
    parser.add_argument("--posts", type=int, default=2000, help="a random sample for the race; the command gets all")
    parser.add_argument("--laps", type=int, default=3, help="the best counts")
    args, settings = parser.parse_args(), Settings.from_env()
    configure(settings)
    if registered := not Path(args.model).is_dir():
        from uncloak.tasks.registry import Registry

        folder = Registry(settings).bundle_folder(Registry(settings).resolve(args.model))
    bundle = Bundle(folder if registered else Path(args.model))
    trained = set(pq.read_table(bundle.sides, filters=[("split", "=", "train")])["text_key"].to_pylist())
    corpus = list({example.text: example for example in load_corpus(bundle.recipe.corpus, settings)}.values())
    random.Random(0).shuffle(corpus)
    held_out = [example for example in corpus if text_key(example.text) not in trained]
    warm_up = [e.text for e in corpus if text_key(e.text) in trained][: 8000 if torch.cuda.is_available() else 96]
    with tempfile.TemporaryDirectory() as scratch:
        race = Race(bundle.folder, held_out[: args.posts], warm_up, Path(scratch))
        others = rivals(race)
        results = best_laps(others | {FULL: partial(ours, False), "uncloak": partial(ours, True)}, race, args.laps)
        if registered:
            results["uncloak score"] = alone(command, args.model, held_out, race)
            results["uncloak score, without the model"] = alone(command, args.model, corpus, race, WITHOUT_MODEL)
    fastest = max(results[name].posts / results[name].seconds for name in others)
    print(f"{'':34}{'posts':>7}{'posts/s':>9}{'ratio':>7}{'peak GB':>9}{'test F1':>9}")
    for name, (posts, seconds, memory, f1, note) in results.items():
        rate, quality = posts / seconds, "" if f1 is None else f"{f1:.2f}"
        print(f"{name:34}{posts:7}{rate:9.1f}{rate / fastest:6.2f}x{memory:9.1f}{quality:>9}  {note}")


if __name__ == "__main__":
    main()
