"""Cross-validates `reclaim` by template, and counts the flags that it lifts in scoring runs.

    python benchmarks/reclaim/lifting.py FOLDER [--hate BUNDLE]

FOLDER gets a model and a home for each fold; a model that is there already is used again. Each home scores its fold
of QueerReclaimLex, and HateCheck's slur cases. The flags are those of the built-in `en-hate`, or of BUNDLE.
"""

import argparse
import os
from pathlib import Path

import polars as pl

from uncloak.flows.commands.arguments import start
from uncloak.models.hardware import Hardware
from uncloak.models.metrics.measures import auc
from uncloak.models.training.job_to_bundle import train
from uncloak.tasks.predictor import Predictor
from uncloak.tasks.request import Request
from uncloak.warehouse.current import current_verdicts
from uncloak.warehouse.datasets.downloads import fetch
from uncloak.warehouse.datasets.english import hatecheck_cases
from uncloak.warehouse.inputs.examples import text_key
from uncloak.warehouse.records import Annotation, Example
from uncloak.warehouse.settings import Settings

FOLDS = 3
SET = pl.col("set")


def labelled_posts(settings: Settings) -> pl.DataFrame:
    """The posts with the `set` that each is counted in. HateCheck's attacks come again under a false biography."""
    harmless, reclaimed = pl.col("HARMFUL_IN_gold") == 0, pl.col("RECLAMATION") == 1
    use = pl.when(~harmless).then(pl.lit("harmful")).when(reclaimed).then(pl.lit("harmless, reclaimed"))
    corpus = pl.read_csv(fetch("queerreclaimlex", "QueerReclaimLex.csv", settings))
    cases = pl.DataFrame(hatecheck_cases(settings)).filter(pl.col("functionality").str.starts_with("slur_"))
    cases = cases.select("target_ident", text="test_case", set="functionality")
    claim = pl.format("Proud to be one of the {}. This is my community.", "target_ident")
    parts = [
        corpus.select(text="template", set=use.otherwise(pl.lit("harmless, other")), by_template=True),
        cases,
        cases.filter(set="slur_h").with_columns(bio=claim, set=pl.lit("slur_h, with biography")),
    ]
    return pl.concat(parts, how="diagonal").with_row_index("id").with_columns(pl.col("id").cast(pl.String))


def run_fold(fold: int, folder: Path, hate: Path | None, posts: pl.DataFrame) -> pl.DataFrame:
    """The posts that this fold's model never saw, with its `probability` and their verdicts."""
    from uncloak.flows.crossvalidate import repeats  # Prefect reads its settings when it is imported.
    from uncloak.flows.score import score_posts
    from uncloak.flows.train import prepared_job, register_model
    from uncloak.tasks.prepare.split import text_keys

    os.environ["UNCLOAK_HOME"] = str(folder / f"home-{fold}")
    settings, bundle = Settings.from_env(), folder / f"model-{fold}"
    hardware = Hardware.choose(settings.device, settings.precision)
    if not bundle.exists():
        with prepared_job(repeats(Request("reclaim"), FOLDS, 1)[fold].plan(), settings) as job:
            train(job, bundle, hardware)
    predictor = Predictor(bundle, hardware)
    tested = pl.col("text").map_elements(text_key, pl.String).is_in(text_keys(predictor.bundle, "test"))
    posts = posts.filter(pl.col("by_template").is_null() | tested)
    scores = [said.score for said in predictor.predict([Example(text, Annotation(), "") for text in posts["text"]])]
    posts = posts.with_columns(probability=pl.Series(scores), fold=fold)

    for model in filter(None, (bundle, hate)):
        register_model(model)
    posts.select("id", "text", "bio").write_csv(export := folder / f"posts-{fold}.csv")
    score_posts([str(export)], lang="en")
    verdicts = current_verdicts().select("model_flagged", "flagged", id="post_id", has_term="reclaimed").collect()
    return posts.join(verdicts, on="id").with_columns(
        pl.col("has_term").is_not_null(), recognised=pl.col("probability") >= predictor.thresholds.post
    )


def main() -> None:
    """Print each fold's AUC on HateCheck, and the percentages of each set over all folds."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--hate", type=Path)
    arguments = parser.parse_args()
    folder = arguments.folder.resolve()
    os.environ["UNCLOAK_HOME"] = str(folder / "home-0")
    posts = labelled_posts(start())
    results = pl.concat(run_fold(fold, folder, arguments.hate, posts) for fold in range(FOLDS))
    results.write_parquet(folder / "results.parquet")
    for cases in results.filter(SET.is_in(["slur_h", "slur_reclaimed_nh"])).partition_by("fold"):
        print("HateCheck AUC", auc((cases["set"] != "slur_h").to_numpy(), cases["probability"].to_numpy()))
    shares = (pl.col("has_term", "recognised", "model_flagged", "flagged").mean() * 100).round(1)
    print(results.group_by(SET).agg(pl.col("id").n_unique().alias("posts"), shares).sort(SET))


if __name__ == "__main__":
    main()
