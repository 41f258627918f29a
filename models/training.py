"""From a job to a bundle."""

import logging
import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow.parquet as pq
import torch

from uncloak.models.bundle import Bundle, Manifest
from uncloak.models.encoder import Encoder
from uncloak.models.families import FAMILIES
from uncloak.models.hardware import Hardware, keep_freed_memory
from uncloak.models.job import Job
from uncloak.models.metrics import Metrics, measure
from uncloak.models.trainer import Trainer
from uncloak.models.validation import validate
from uncloak.warehouse.atomic import atomic

log = logging.getLogger(__name__)


def train(
    job: Job,
    out: Path,
    hardware: Hardware,
    on_epoch: Callable[[Sequence[Metrics]], None] = lambda curve: None,
    backbone_folder: str | None = None,
) -> Bundle:
    """`backbone_folder` is a local copy of the recipe's backbone, for a machine without a network."""
    recipe = job.recipe
    log.info("Training %s from %s on %s", job.lineage.name, recipe.backbone, hardware)
    keep_freed_memory()
    encoder = Encoder.pretrained(replace(recipe, backbone=backbone_folder or recipe.backbone))
    torch.manual_seed(recipe.train.seed)
    model = FAMILIES[recipe.family](recipe, encoder).to(hardware.device)
    curve = Trainer(model, job.side("train"), job.side("validation"), hardware, job.checkpoints).fit(on_epoch)
    with atomic(out) as draft:
        bundle = Bundle(draft)
        bundle.save_model(model)
        shutil.copytree(job.featurizer, bundle.featurizer)
        pq.write_table(pq.read_table(job.split, columns=["text_key", "corpus", "split"]), bundle.sides)
        # Thresholds and figures come from the saved weights, in the arithmetic that will score the crawl.
        scorer = bundle.scorer(hardware)
        thresholds, validation = validate(scorer, *job.side("validation"))
        metrics = {"validation": validation}
        examples, features = job.side("test")
        if examples:
            predictions = scorer([example.text for example in examples], features, thresholds.item)
            metrics["test"] = measure(recipe.kind, examples, predictions, thresholds.post)
        bundle.seal(Manifest(thresholds, metrics, curve, str(hardware), job.lineage, bundle.checksums()))
    shutil.rmtree(job.checkpoints)
    return Bundle(out)
