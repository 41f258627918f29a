"""Races a registered model against the peers, each in a process of its own, on the same distinct held-out posts.

    python benchmarks/speed.py zh-hate --crawl 3000

Loading and tuning are not timed; tokenising and decoding are.
"""

import argparse
import os
import random
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from typing import Any

import entrants
import peers
import torch
from crawl_checks import THREADS
from entrants import Lap, Race

from uncloak.models.bundle import Bundle
from uncloak.tasks.servers.environment import configure, embedded_mlflow_uri
from uncloak.warehouse.datasets.corpora import load_corpus
from uncloak.warehouse.datasets.outside import SETS
from uncloak.warehouse.inputs.examples import text_key
from uncloak.warehouse.records import Example
from uncloak.warehouse.settings import Settings

FULL = "uncloak, fast tier off"
Field = dict[str, tuple[Callable[[Race], entrants.Run], list[Example]]]
"""Each contender with its posts."""


def process() -> ProcessPoolExecutor:
    """A new process that takes work."""
    return ProcessPoolExecutor(1, get_context("spawn"))


def alone(work: Callable[..., Any], *arguments: Any) -> Any:
    """The result of `work`, done in a process of its own."""
    with process() as pool:
        return pool.submit(work, *arguments).result()


def crawl_like(lang: str, most: int, settings: Settings) -> list[Example]:
    """The outside suite's comments in `lang`, thinned until one in ten is abusive."""
    posts = list(SETS[lang][THREADS[lang]](settings))
    harmless, abusive = [post for post in posts if not post.gold.score], [post for post in posts if post.gold.score]
    count = min(len(abusive), len(harmless) // 9, most // 10)
    chance = random.Random(0)
    return chance.sample(abusive, count) + chance.sample(harmless, 9 * count)


def rivals(race: Race, posts: list[Example], named: str) -> Field:
    """The peers that suit this machine and have `named` in their name."""
    found = {"transformers.pipeline, batched": peers.pipeline, "PyTorch, length-sorted": peers.pytorch}
    if not torch.cuda.is_available():
        if not (race.exports / "int8.xml").exists():
            alone(peers.export, Bundle(race.peer_folder), race.warm_up, race.exports)
        found["ONNX Runtime int8"] = peers.onnx_runtime
        found |= {f"OpenVINO {precision}": partial(peers.open_vino, precision) for precision in ("float", "int8")}
    return {name: (partial(entrants.peer, build), posts) for name, build in found.items() if named in name}


def run(others: Field, ours: Field, race: Race, rounds: int) -> dict[str, list[Lap]]:
    """Each contender's laps.

    They take turns, so that a machine's changing pace favours none. A peer far behind the others runs one lap.
    """
    field = others | ours
    laps: dict[str, list[Lap]] = {}
    with ExitStack() as stack:
        pools = {name: stack.enter_context(process()) for name in field}
        for name, (build, _) in field.items():
            pools[name].submit(entrants.enter, build, race).result()
        for _ in range(rounds):
            for name, pool in pools.items():
                laps.setdefault(name, []).append(pool.submit(entrants.lap, field[name][1]).result())
            best = max(laps[name][0].rate for name in others)
            pools = {name: pool for name, pool in pools.items() if name in ours or laps[name][0].rate > 0.7 * best}
    return laps


def show(laps: dict[str, list[Lap]], others: Field) -> None:
    """Print a table of medians. A ratio is to the fastest peer's lap of the same round."""
    fastest = max(others, key=lambda name: (len(laps[name]), median(lap.rate for lap in laps[name])))
    print("| | Posts | Posts/s | Ratio | In each round | Peak GB | Test F1 | Passed on |\n" + "| --- " * 8 + "|")
    for name, each in laps.items():
        ratios, last = [lap.rate / theirs.rate for lap, theirs in zip(each, laps[fastest], strict=False)], each[-1]
        cells = (
            name,
            f"{last.posts:,}",
            f"{median(lap.rate for lap in each):,.0f}",
            f"{median(ratios):.2f}x",
            " ".join(f"{ratio:.2f}" for ratio in ratios),
            f"{last.memory:.1f}",
            "" if last.f1 is None else f"{last.f1:.2f}",
            "" if last.passed_on is None else f"{last.passed_on:.1%}",
        )
        print("|", " | ".join(cells), "|")


def main() -> None:
    """Run the race, and print its table."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", help="NAME, NAME@ALIAS or NAME/VERSION")
    parser.add_argument("--posts", type=int, default=1500, help="a random sample; the fast tier gets all")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--peers", default="", help="only those with this in their name, such as int8")
    parser.add_argument("--exports", type=Path, help="a folder that keeps this version's exports for the next race")
    parser.add_argument("--crawl", type=int, help="race on this many posts from elsewhere, one in ten abusive")
    parser.add_argument("--peer-bundle", type=Path, help="gives the peers its backbone, for a model that has none")
    args, settings = parser.parse_args(), Settings.from_env()
    configure(settings)
    from uncloak.tasks.prepare.split import text_keys
    from uncloak.tasks.registry.versions import Registry

    version = Registry(settings).resolve(args.model)
    bundle = Bundle(Registry(settings).bundle_folder(version))
    trained = text_keys(bundle, "train")
    own = load_corpus(bundle.recipe.corpus, settings)
    posts = crawl_like(bundle.recipe.lang, args.crawl, settings) if args.crawl else own
    corpus = list({example.text: example for example in posts}.values())
    random.Random(0).shuffle(corpus)
    held_out = [example for example in corpus if text_key(example.text) not in trained]
    sample = held_out[: args.posts]
    warm_up = [e.text for e in own if e.split == "train"][: 8000 if torch.cuda.is_available() else 200]
    ours: Field = {
        FULL: (partial(entrants.predictor, False), sample),
        "uncloak score": (entrants.command, held_out),
        "uncloak as an MLflow model": (entrants.mlflow_model, held_out),
        "uncloak score, without the model": (entrants.command_without_model, corpus),
    }
    with tempfile.TemporaryDirectory() as scratch:
        exports = args.exports or Path(scratch)
        exports.mkdir(parents=True, exist_ok=True)
        registry = os.environ.get("MLFLOW_TRACKING_URI") or embedded_mlflow_uri(settings)
        race = Race(
            bundle.folder, args.peer_bundle or bundle.folder, warm_up, exports, Path(scratch), str(version), registry
        )
        others = rivals(race, sample, args.peers)
        show(run(others, ours, race, args.rounds), others)
        print(f"\nStart-up of `uncloak score`: {alone(entrants.start_up, race):.0f} s")


if __name__ == "__main__":
    main()
