"""Plays a team's review loop in a folder of sccd_nights.py, with SCCD's labels as the moderators. It changes the home.

    python benchmarks/moderation/review_loop.py FOLDER terms reviews retrain

`terms` prints the first proposals, to be read. `reviews` fills in a sheet and calibrates, and checks the verdicts after
each change of the home. `retrain` retrains on those reviews, and asks for no more.
"""

import argparse
import os
from pathlib import Path
from unittest.mock import patch

import duckdb
import polars as pl

from uncloak.flows.commands.arguments import start
from uncloak.warehouse.current import current_verdicts, verdicts_sql
from uncloak.warehouse.maintenance import compaction
from uncloak.warehouse.review.export_sheet import Quotas, export_sheet
from uncloak.warehouse.review.import_sheet import import_sheet
from uncloak.warehouse.review.term_proposals import pending_proposals
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.storage.store import Warehouse
from uncloak.warehouse.tables.review import REVIEWS

MODEL = "zh-hate"
SHEET = Quotas(flagged=500, unsure=200, random=1000)
PLAIN_FILE_ROWS = 300
COMPARED = ["post_id", "flagged", "model_flagged", "review", "kind", "score", "model_version"]


def terms(folder: Path, settings: Settings) -> None:
    """Mine the crawl, and print the first 50 proposals with the posts that each would catch."""
    from uncloak.flows.lexicon import refresh_lexicon

    refresh_lexicon(name=MODEL)
    first = pending_proposals(Warehouse(settings.home)).head(50)
    print(", ".join(f"{term} {posts}" for term, posts in first.select("term", "posts").rows()))


def reviews(folder: Path, settings: Settings) -> None:
    """Review, calibrate, roll back and compact. The calibrated version is champion at the end."""
    from uncloak.flows.calibrate import calibrate_model
    from uncloak.flows.score import score_posts
    from uncloak.tasks.registry.champions import Champions

    warehouse, champions, labels = Warehouse(settings.home), Champions(settings), pl.read_csv(folder / "labels.csv")
    export_sheet(warehouse, sheet := folder / "sheet.csv", SHEET, "zh")
    rows = pl.read_csv(sheet).select("ref", id=pl.col("post_id").str.strip_prefix("'"))
    rows.join(labels, on="id").select("ref", "verdict").write_csv(sheet)
    labels.sample(PLAIN_FILE_ROWS, seed=0).select("id", "verdict").write_csv(plain := folder / "verdicts.csv")
    for file in (sheet, plain):
        print(import_sheet(warehouse, file, "SCCD's labels"))
    check("at once", labels, warehouse)

    for target in ({"recall": 0.5}, {"flags_per_day": 150}):
        calibrate_model(MODEL, **target, dry_run=True)
    calibrate_model(MODEL, precision=0.6)
    calibrated = champions.registry.resolve(MODEL)
    score_posts()
    check("after a promotion", labels, warehouse)

    champions.roll_back(MODEL)
    score_posts()
    check("after a rollback", labels, warehouse)

    with warehouse.lock(), patch.object(compaction, "SPARE_FILES", 1):
        print("Files fewer:", dict(compaction.compact(warehouse)))
    check("after compaction", labels, warehouse)
    champions.promote(calibrated, "Promoted by hand.")


def retrain(folder: Path, settings: Settings) -> None:
    """Retrain the champion, and score the crawl with whichever version is champion then."""
    from uncloak.flows.score import score_posts
    from uncloak.flows.train import train_model

    train_model(name=MODEL)
    score_posts()
    check("after a retraining", pl.read_csv(folder / "labels.csv"), Warehouse(settings.home))


def check(when: str, labels: pl.DataFrame, warehouse: Warehouse) -> None:
    """Print how many reviews decide their post's flag, whether SQL agrees, and the model's figures on the rest."""
    verdicts = current_verdicts(warehouse).select(COMPARED).sort("post_id").collect()
    with duckdb.connect() as database:
        database.execute(verdicts_sql(warehouse))
        in_sql = database.sql(f"select {', '.join(COMPARED)} from verdicts").pl().sort("post_id")
    posts = verdicts.join(labels.select(post_id="id", hateful=pl.col("verdict") == "hateful"), on="post_id")
    reviewed = posts.join(warehouse.scan(REVIEWS).collect(), on="post_id", how="semi")
    shown = reviewed.drop_nulls("review").filter(pl.col("flagged") == pl.col("hateful"))
    rest = posts.filter(pl.col("review").is_null())
    right = len(rest.filter("flagged", "hateful"))
    print(
        f"{when}: {len(shown):,} of {len(reviewed):,} reviews decide; SQL agrees: {in_sql.equals(verdicts)}. "
        f"Version {posts['model_version'].mode()[0]} gives {posts['model_flagged'].sum():,} flags; on unreviewed "
        f"posts, precision {right / rest['flagged'].sum():.1%} and recall {right / rest['hateful'].sum():.1%}."
    )


def main() -> None:
    """Run the steps that are named."""
    steps = {step.__name__: step for step in (terms, reviews, retrain)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("steps", nargs="+", choices=steps)
    arguments = parser.parse_args()
    os.environ["UNCLOAK_HOME"] = str(arguments.folder.resolve() / "home")
    settings = start()
    for name in arguments.steps:
        steps[name](arguments.folder.resolve(), settings)


if __name__ == "__main__":
    main()
