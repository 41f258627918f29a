"""Retrains zh-hate on reviews from one half of SCCD's threads, and measures it on the other half.

    UNCLOAK_HOME=FOLDER python benchmarks/moderation/retraining.py

Use a home that you can throw away. Its champion is continued; in a new home, that is the built-in model.
"""

import resource
import subprocess
import sys
from pathlib import Path
from random import Random

import polars as pl

from uncloak.tasks.servers.environment import configure_libraries
from uncloak.warehouse.settings import Settings

CRAWL_POSTS, REVIEWS = 5000, 1000


def uncloak(*arguments: object) -> float:
    """Run a command, and return its CPU seconds."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([Path(sys.executable).with_name("uncloak"), *map(str, arguments)], check=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def main() -> None:
    """Print the retraining's CPU time, and the figures of both versions."""
    configure_libraries()
    from uncloak.models.hardware import Hardware
    from uncloak.models.metrics.outside import outside_metrics
    from uncloak.tasks.predictor import Predictor
    from uncloak.tasks.registry.versions import Registry
    from uncloak.warehouse.datasets.outside import HALVES, SETS, sample_of

    settings = Settings.from_env()
    posts = list(SETS["zh"]["sccd"](settings))
    crawl = Random(0).sample([post for post in posts if post.split == HALVES["choose"]], CRAWL_POSTS)
    rows = pl.DataFrame({"text": post.text, "lang": "zh", "verdict": int(post.gold.abusive)} for post in crawl)
    rows, home = rows.with_row_index("id"), settings.home.root
    home.mkdir(exist_ok=True)
    rows.drop("verdict").write_csv(home / "crawl.csv")
    rows.select("id", "verdict").head(REVIEWS).write_csv(home / "verdicts.csv")
    uncloak("score", home / "crawl.csv")
    uncloak("review", "import", home / "verdicts.csv")

    registry = Registry(settings)
    parent = registry.resolve("zh-hate")
    print(f"Retraining took {uncloak('train', 'zh-hate', '--retrain', 'continue'):.0f} CPU seconds")
    stored = {post.text for post in crawl}
    unseen = [post for post in sample_of("report", posts) if post.text not in stored]
    for version in (parent, registry.find("zh-hate@challenger") or registry.resolve("zh-hate")):
        predictor = Predictor(registry.bundle_folder(version), Hardware.choose())
        figures = outside_metrics(unseen, predictor.predict(unseen), predictor.thresholds.post)
        print(version, {name: round(value, 1) for name, value in figures.items()})


if __name__ == "__main__":
    main()
