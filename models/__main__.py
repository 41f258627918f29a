"""Trains or scores from feature files, on a machine that has only torch, transformers, numpy and pyarrow."""

import argparse
import json
import logging
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from uncloak.models.bundle import Bundle
from uncloak.models.hardware import Hardware, keep_freed_memory
from uncloak.models.job import Job
from uncloak.models.metrics.measures import measure
from uncloak.models.training.job_to_bundle import train
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.records import SPLIT_NAMES
from uncloak.warehouse.storage.atomic import atomic
from uncloak.warehouse.tables.columns import QUADS, SPANS, TEXT

PREDICTIONS = pa.schema([("text", TEXT), ("score", pa.float64()), ("spans", SPANS), ("quads", QUADS)])


def _train(args: argparse.Namespace, hardware: Hardware) -> object:
    if args.out.exists():
        raise UncloakError(f"{args.out} already exists. Give --out a new folder.")
    return train(Job(args.job), args.out, hardware, backbone_folder=args.backbone).manifest.metrics


def _score(args: argparse.Namespace, hardware: Hardware) -> object:
    job, bundle = Job(args.job), Bundle(args.bundle)
    if job.lineage.fingerprints["features"] != bundle.manifest.lineage.fingerprints["features"]:
        raise UncloakError(f"The features in {args.job} are not those that {args.bundle} was trained with.")
    dataset = job.dataset(args.split)
    if not dataset.posts:
        raise UncloakError(f"{args.job} has no {args.split} posts.")
    keep_freed_memory()
    predictions = [decision.annotation for decision in bundle.cascade(hardware)(dataset.texts, dataset.features)]
    rows = [{"text": text, **prediction.to_row()} for text, prediction in zip(dataset.texts, predictions, strict=True)]
    with atomic(args.out) as draft:
        pq.write_table(pa.Table.from_pylist(rows, PREDICTIONS), draft)
    return measure(bundle.recipe.output, dataset.examples, predictions, bundle.manifest.thresholds.post)


def main() -> None:
    """Run the command that the arguments name, and print its metrics as JSON."""
    parser = argparse.ArgumentParser("python -m uncloak.models", description=__doc__)
    commands = parser.add_subparsers(required=True)
    training = commands.add_parser("train", help="train a job, or resume it, and write a bundle")
    training.add_argument("--backbone", help="a local copy of the recipe's backbone")
    scoring = commands.add_parser("score", help="write a bundle's predictions for one split of its job")
    scoring.add_argument("--bundle", type=Path, required=True)
    scoring.add_argument("--split", choices=SPLIT_NAMES, default="validation")
    for command, run in ((training, _train), (scoring, _score)):
        command.add_argument("job", type=Path, help="the folder that `uncloak features` wrote")
        command.add_argument("--out", type=Path, required=True)
        command.add_argument("--device", default="auto")
        command.add_argument("--precision", default="auto")
        command.set_defaults(run=run)
    args = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("uncloak").setLevel(logging.INFO)
    try:
        print(json.dumps(args.run(args, Hardware.choose(args.device, args.precision)), indent=2))
    except UncloakError as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
