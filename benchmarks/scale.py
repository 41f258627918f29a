"""Times every command and deployment that reads the crawl, on few posts and on many, with peak memory.

    python benchmarks/scale.py --posts 100 1000000
    python benchmarks/scale.py --posts 100 --only start
    python benchmarks/scale.py --posts 100000 1000000 --only score

Alone, `start` and `score` use the built-in model. The other parts need a training, so they use a tiny one.
"""

import argparse
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from rig import MODEL, Cost, Rig, free_port

EMPTY_FLOW = """
from uncloak.flows.commands.arguments import start
start()
import prefect
prefect.flow(lambda: None, name="empty")()
"""
Timings = Iterator[tuple[str, Cost]]


def start(rig: Rig, crawl: Path) -> Timings:
    """The fixed costs, each the least of three runs."""
    for name, command in {
        "--help": ["uncloak", "--help"],
        "(import torch)": ["python", "-c", "import torch"],
        "check, two languages": ["uncloak", "check", "楼上真是个肺物", "Nói thế à, đồ nguuu"],
        "(Prefect's start: an empty flow)": ["python", "-c", EMPTY_FLOW],
        "score": ["uncloak", "score"],
    }.items():
        costs = []
        for _ in range(3):
            shutil.rmtree(rig.home / "warehouse", ignore_errors=True)
            costs.append(rig.run(*command))
        yield name, min(costs)


def score(rig: Rig, crawl: Path) -> Timings:
    """The cost of a night."""
    shutil.rmtree(rig.home / "warehouse", ignore_errors=True)
    yield "score", rig.run("uncloak", "score")


def commands(rig: Rig, crawl: Path) -> Timings:
    """The costs of the other commands."""
    yield "score, nothing new", rig.run("uncloak", "score")
    yield "score FILE --out, nothing new", rig.run("uncloak", "score", crawl, "--out", rig.folder / "out.parquet")
    posts, terms = rig.folder / "posts.xlsx", rig.folder / "terms.xlsx"
    for name, arguments in {
        "status": [],
        "report": [],
        "review export": [posts],
        "review import": [posts],
        "lexicon refresh": [],
        "lexicon review": [terms],
        "lexicon list": [],
        "evaluate": [MODEL],
        "forget": ["7"],
    }.items():
        yield name, rig.run("uncloak", *name.split(), *arguments)


def deployments(rig: Rig, crawl: Path) -> Timings:
    """The costs of the deployments. Memory is that of `uncloak up`, which holds both servers and the run."""
    prefect = free_port()
    up = rig.start("uncloak", "up", "--prefect-port", prefect, "--mlflow-port", free_port(), UNCLOAK_CRON="0 0 29 2 *")
    api = {"PREFECT_API_URL": f"http://127.0.0.1:{prefect}/api", "PREFECT_HOME": str(rig.folder / "prefect")}

    def deployed(name: str) -> tuple[str, Cost]:
        return name, rig.run("prefect", "deployment", "run", name, "--watch", "--watch-interval", 1, watch=up, **api)

    try:
        while up.poll() is None and "Ctrl-C" not in rig.log.read_text():
            time.sleep(0.5)
        time.sleep(5)  # It registers the deployments after it has spoken.
        yield deployed("train-model/retrain")
        yield "promote", rig.run("uncloak", "promote", f"{MODEL}/2")
        yield deployed("score-posts/nightly")  # The new champion scores every post.
        yield deployed("build-lexicon/refresh")
        yield "rollback", rig.run("uncloak", "rollback", MODEL)
    finally:
        up.terminate()
        up.wait()


def dask(rig: Rig, crawl: Path) -> Timings:
    """The cost of scoring on Dask workers."""
    rig.run(*rig.training, "--name", "on-dask")
    yield "score --model, two Dask workers", rig.run("uncloak", "score", "--model", "on-dask", UNCLOAK_DASK="2")


def main() -> None:
    """Print a table of the costs for each number of posts."""
    parts = {part.__name__: part for part in (start, score, commands, deployments, dask)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--posts", type=int, nargs="+", default=[100, 1_000_000])
    parser.add_argument("--only", nargs="+", choices=list(parts), default=list(parts)[1:])
    given = parser.parse_args()
    needs_training = not {"start", "score"}.issuperset(given.only)
    chosen = [part for name, part in parts.items() if name in given.only or (needs_training and part is score)]
    print("| Posts | Command | Seconds | Largest process, MB | All processes, MB |\n| --: | --- | --: | --: | --: |")
    for posts in given.posts:
        with tempfile.TemporaryDirectory() as folder:
            rig = Rig(Path(folder))
            rig.run(*(rig.training if needs_training else ["uncloak", "score"]))  # Either sets the home up.
            crawl = rig.deliver(posts)
            for part in chosen:
                for name, cost in part(rig, crawl):
                    figures = f"{cost.seconds:.1f} | {cost.largest_mb:.0f} | {cost.total_mb:.0f}"
                    print(f"| {posts:,} | {name} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
