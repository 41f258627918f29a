"""Races whole nights against the peers, each in a process of its own, on distinct posts that no model learnt from.

    python benchmarks/speed.py zh-hate --built-in --beside zh-quads

Loading and tuning are not timed; tokenising and decoding are. The nights run in a home that is thrown away.
"""

import argparse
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
from entrants import BESIDE, RACED, Lap, Race
from sklearn.metrics import roc_auc_score

from uncloak.flows.commands.demo import point_at_home
from uncloak.models.bundle import Bundle
from uncloak.tasks.built_in import NAMES
from uncloak.tasks.servers.environment import configure_libraries
from uncloak.warehouse.datasets.corpora import load_corpus
from uncloak.warehouse.datasets.outside import HALVES, SETS
from uncloak.warehouse.inputs.examples import text_key
from uncloak.warehouse.records import Example
from uncloak.warehouse.settings import Settings

PARTS = ("full", "mlflow", "around", "featurizing")
Field = dict[str, tuple[Callable[[Race], entrants.Run], list[Example]]]
"""Each contender with its posts."""


def process() -> ProcessPoolExecutor:
    """A new process that takes work."""
    return ProcessPoolExecutor(1, get_context("spawn"))


def alone(work: Callable[..., Any], *arguments: Any) -> Any:
    """The result of `work`, done in a process of its own."""
    with process() as pool:
        return pool.submit(work, *arguments).result()


def crawl_like(lang: str, half: str, settings: Settings) -> list[Example]:
    """The distinct comments in one half of the outside suite, thinned until one in ten is abusive, and shuffled."""
    posts = {post.text: post for post in SETS[lang][THREADS[lang]](settings) if post.split == HALVES[half]}.values()
    harmless, abusive = [post for post in posts if not post.gold.score], [post for post in posts if post.gold.score]
    count, chance = min(len(abusive), len(harmless) // 9), random.Random(0)
    return chance.sample(chance.sample(abusive, count) + chance.sample(harmless, 9 * count), 10 * count)


def bundle_of(model: str, settings: Settings) -> Bundle:
    """The bundle in a folder, or that of a registered version."""
    from uncloak.tasks.registry.versions import Registry

    if Path(model).is_dir():
        return Bundle(Path(model).resolve())
    registry = Registry(settings)
    return Bundle(registry.bundle_folder(registry.resolve(model)))


def enter_new_home(folder: Path, champions: dict[str, Bundle]) -> None:
    """Switch to a new home that has these champions."""
    from uncloak.tasks.registry import tracking
    from uncloak.tasks.registry.register import register_bundle
    from uncloak.tasks.registry.versions import Registry

    point_at_home(folder)
    settings = Settings.from_env()
    settings.inbox.mkdir(parents=True)
    for name, bundle in champions.items():
        with tracking.tracked_run(Registry(settings), name):
            register_bundle.fn(bundle.folder, name, settings)


def our_side(args: argparse.Namespace, bundle: Bundle, posts: list[Example], train: list[Example]) -> Field:
    """Our contenders: the night with the model, the linear baseline, and those that the options ask for."""
    contenders = {
        "Night": (True, partial(entrants.night, [RACED])),
        "Night, with quadruples": (args.beside, partial(entrants.night, [RACED, BESIDE])),
        "Night, built-in model": (args.built_in, partial(entrants.night, [NAMES.get(bundle.recipe.lang, "")])),
        "Night, without the model": ("around" in args.also, entrants.night_without_model),
        "The MLflow model": ("mlflow" in args.also, entrants.mlflow_model),
        "Featurizing, in one process": ("featurizing" in args.also, partial(entrants.featurizer, 0)),
        "Featurizing, in two": ("featurizing" in args.also, partial(entrants.featurizer, 2)),
        "Linear baseline": (train, partial(entrants.linear, train)),
    }
    field: Field = {name: (build, posts) for name, (wanted, build) in contenders.items() if wanted}
    return field | ({"Fast tier off": (entrants.full_model, posts[: args.sample])} if "full" in args.also else {})


def rivals(race: Race, posts: list[Example], named: str) -> Field:
    """The peers that suit this machine and have `named` in their name, or all if none has."""
    found = {"transformers.pipeline, batched": peers.pipeline, "PyTorch, length-sorted": peers.pytorch}
    if not torch.cuda.is_available():
        if not (race.exports / "int8.xml").exists():
            alone(peers.export, Bundle(race.folder), race.warm_up, race.exports)
        found["ONNX Runtime int8"] = peers.onnx_runtime
        found |= {f"OpenVINO {precision}": partial(peers.open_vino, precision) for precision in ("float", "int8")}
    chosen = [name for name in found if named in name] or list(found)  # A GPU has no OpenVINO.
    return {name: (partial(entrants.peer, found[name]), posts) for name in chosen}


def run(others: Field, ours: Field, race: Race, rounds: int) -> dict[str, list[Lap]]:
    """Each contender's laps.

    They take turns, so that a machine's changing pace favours none. A peer far behind the others runs one lap.
    """
    field = others | ours
    texts = {name: [post.text for post in posts] for name, (_, posts) in field.items()}
    laps: dict[str, list[Lap]] = {}
    with ExitStack() as stack:
        pools = {name: stack.enter_context(process()) for name in field}
        for name, (build, _) in field.items():
            pools[name].submit(entrants.enter, build, race).result()
        for _ in range(rounds):
            for name, pool in pools.items():
                laps.setdefault(name, []).append(pool.submit(entrants.lap, texts[name]).result())
            best = max(laps[name][0].rate for name in others)
            pools = {name: pool for name, pool in pools.items() if name in ours or laps[name][0].rate > 0.7 * best}
    return laps


def quality(posts: list[Example], rows: entrants.Rows) -> list[str]:
    """A lap's AUC on its test posts, and the shares of all posts that it flagged, passed on and gave quadruples."""
    if not rows:
        return [""] * 4
    tested = [
        (post.gold.score, row["score"] or 0) for post, row in zip(posts, rows, strict=True) if post.split == "test"
    ]

    def share(column: str, value: object) -> str:
        count = sum(row.get(column) == value for row in rows)
        return f"{count / len(rows):.1%}" if count else ""

    auc = 100 * roc_auc_score(*zip(*tested, strict=True))
    passed_on = share("scored_by", "full") if share("scored_by", "fast") else ""
    return [f"{auc:.1f}", share("flagged", True), passed_on, share("beside", True)]


def show(laps: dict[str, list[Lap]], others: Field, ours: Field) -> None:
    """Print a table of medians. A ratio is to the fastest peer's lap of the same round."""
    fastest = max(others, key=lambda name: (len(laps[name]), median(lap.rate for lap in laps[name])))
    print("| | Posts | Posts/s | Ratio | In each round | Peak GB | AUC | Flagged | Passed on | Read for quadruples |")
    print("| --- " * 10 + "|")
    for name, (_, posts) in (others | ours).items():
        ratios = [lap.rate / theirs.rate for lap, theirs in zip(laps[name], laps[fastest], strict=False)]
        cells = (
            name,
            f"{len(posts):,}",
            f"{median(lap.rate for lap in laps[name]):,.0f}",
            f"{median(ratios):.2f}x",
            " ".join(f"{ratio:.2f}" for ratio in ratios),
            f"{laps[name][-1].memory:.1f}",
            *quality(posts, laps[name][-1].rows),
        )
        print("|", " | ".join(cells), "|")


def options() -> argparse.Namespace:
    """The command line's options."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", help="a trained model: NAME, NAME@ALIAS, NAME/VERSION or a bundle's folder")
    parser.add_argument("--beside", help="also race a night that has this quadruple model too")
    parser.add_argument("--built-in", action="store_true", help="also race a night of the language's built-in model")
    parser.add_argument("--also", nargs="+", choices=PARTS, default=[], help="also race these parts of a night")
    parser.add_argument("--corpus", action="store_true", help="race on the held-out posts of the model's own corpus")
    parser.add_argument("--posts", type=int, help="at most this many")
    parser.add_argument("--sample", type=int, default=1000, help="of which the peers and the full model get so many")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peers", default="OpenVINO int8", help="those with this in their name; '' for all")
    parser.add_argument("--exports", type=Path, help="a folder that keeps the peers' models for the next race")
    return parser.parse_args()


def main() -> None:
    """Run the race, and print its table."""
    args, settings = options(), Settings.from_env()
    configure_libraries()
    from uncloak.tasks.prepare.split import in_split, stored_split, text_keys

    bundle = bundle_of(args.model, settings)
    champions = {RACED: bundle} | ({BESIDE: bundle_of(args.beside, settings)} if args.beside else {})
    if not (train := in_split(stored_split(bundle, settings), "train")):
        print("The linear baseline is left out: the model's training posts are not in this home.")
    if args.corpus:
        corpus = list({post.text: post for post in load_corpus(bundle.recipe.corpus, settings)}.values())
        others_like_them, posts = in_split(corpus, "train"), random.Random(0).sample(corpus, len(corpus))
    else:
        others_like_them, posts = (crawl_like(bundle.recipe.lang, half, settings) for half in ("choose", "report"))
    warm_up = [post.text for post in others_like_them[: 8000 if torch.cuda.is_available() else 200]]
    learnt = text_keys(bundle, "train")
    posts = [post for post in posts if text_key(post.text) not in learnt][: args.posts]
    with tempfile.TemporaryDirectory() as scratch:
        race = Race(bundle.folder, warm_up, args.exports or Path(scratch))
        race.exports.mkdir(parents=True, exist_ok=True)
        enter_new_home(Path(scratch) / "home", champions)
        others, ours = rivals(race, posts[: args.sample], args.peers), our_side(args, bundle, posts, train)
        show(run(others, ours, race, args.rounds), others, ours)


if __name__ == "__main__":
    main()
