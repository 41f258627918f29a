"""From a job to a bundle."""

import logging
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyarrow.parquet as pq
import torch

from uncloak.models.bundle import Bundle, Manifest
from uncloak.models.encoders.backbone import Encoder
from uncloak.models.families.base import Family
from uncloak.models.families.registry import FAMILIES
from uncloak.models.hardware import Hardware, keep_freed_memory
from uncloak.models.job import Dataset, Job
from uncloak.models.metrics.measures import Metrics, measure
from uncloak.models.metrics.robustness import robustness_table
from uncloak.models.recipes.schema import Recipe
from uncloak.models.scoring.blend import full_model
from uncloak.models.scoring.cascade import Cascade
from uncloak.models.scoring.scorer import Scorer
from uncloak.models.thresholds import Thresholds
from uncloak.models.training.distil import choose_margins, distil, unlabelled_splits
from uncloak.models.training.loop import OnEpoch, Trainer
from uncloak.models.training.operating_point import trained_thresholds
from uncloak.models.training.samples import Samples
from uncloak.models.training.tune_thresholds import reliability, validate
from uncloak.warehouse.records import SPLIT_NAMES
from uncloak.warehouse.storage.atomic import atomic

log = logging.getLogger(__name__)

MOST_AUC_LOST = 1.5
"""What blending may cost on validation posts, where the large network is at its best."""


def train(
    job: Job, out: Path, hardware: Hardware, on_epoch: OnEpoch = lambda curve: None, backbone_folder: str | None = None
) -> Bundle:
    """Train the job and write its bundle to `out`.

    `backbone_folder` is a local copy of the recipe's backbone, for a machine without a network."""
    recipe, parent = job.recipe, Bundle(job.parent) if job.parent.exists() else None
    start = job.lineage.parents[-1]["version"] if parent else recipe.backbone
    log.info("Training %s from %s on %s", job.lineage.name, start, hardware.for_training())
    keep_freed_memory()
    curve: list[Metrics] = []
    baseline: dict[str, Metrics] = {}
    model = None if job.only_student else _starting_model(recipe, parent, backbone_folder).to(hardware.device)
    if model:
        curve, baseline = _fit(model, job, hardware.for_training(), on_epoch)
    with atomic(out) as draft:
        bundle = Bundle(draft)
        if not model:
            bundle.take_model(Bundle(job.parent), recipe)
        elif parent and parent.is_student_alone:
            bundle.save_student_alone(model, recipe)
        else:
            bundle.save_model(model)
        del model
        copy_inputs(job, bundle)
        # Thresholds and figures come from the saved weights, in the arithmetic that will score the crawl.
        full = bundle.scorer(hardware)
        thresholds = trained_thresholds(parent) if parent and job.only_student else _thresholds(full, job)
        cascade, tier_figures = Cascade(full, thresholds), Metrics()
        if recipe.wants_fast_tier(len(job.dataset("validation").examples)):
            cascade, tier_figures = with_fast_tier(cascade, job, bundle, parent.student_weights() if parent else None)
        if parent:
            bundle.save_recipe(parent.recipe)  # The job's is that of this short training alone.
        fast = cascade.fast and cascade.fast[1]
        manifest = Manifest(
            cascade.thresholds, baseline, curve, str(full.hardware), job.lineage, bundle.checksums(), fast, tier_figures
        )
        bundle.seal(with_results(manifest, cascade, job))
    shutil.rmtree(job.checkpoints)
    return Bundle(out)


def _starting_model(recipe: Recipe, parent: Bundle | None, backbone_folder: str | None) -> Family:
    if parent:
        return parent.trainable(recipe)
    encoder = Encoder.pretrained(replace(recipe, backbone=backbone_folder or recipe.backbone))
    torch.manual_seed(recipe.train.seed)
    return FAMILIES[recipe.family](recipe, encoder)


def _thresholds(scorer: Scorer, job: Job) -> Thresholds:
    """The calibration and the thresholds that suit the validation posts.

    A continued model keeps its parent's thresholds on the new calibration: a sample would move them by chance.
    """
    validation = job.dataset("validation")
    chosen, _ = validate(scorer, validation.examples, validation.features)
    if not job.parent.exists():
        return chosen
    return replace(trained_thresholds(Bundle(job.parent)), slope=chosen.slope, shift=chosen.shift)


def copy_inputs(job: Job, bundle: Bundle) -> None:
    """Give a bundle the job's featurizer, and the split that each text key was in."""
    shutil.copytree(job.featurizer, bundle.featurizer)
    keys = pq.read_table(job.text_keys if job.parent.exists() else job.split, columns=["text_key", "corpus", "split"])
    pq.write_table(keys, bundle.splits, compression="zstd")


def _fit(model: Family, job: Job, hardware: Hardware, on_epoch: OnEpoch) -> tuple[list[Metrics], dict[str, Metrics]]:
    """The curve of all stages, and the test figures of the text encoder alone if the recipe goes on from there."""
    curve: list[Metrics] = []
    baseline = {}

    def record(number: int, epochs: Sequence[Metrics]) -> None:
        curve[:] = [point for point in curve if point["stage"] < number] + [{"stage": number} | e for e in epochs]
        on_epoch(curve)

    for number, stage in enumerate(job.recipe.stages, 1):
        dataset = job.proxy_dataset if stage.objective == "proxy" else job.dataset
        samples = Samples.from_gold(model, dataset("train"), job.copies("train"))
        validation = dataset("validation")
        if stage.epochs > 1:
            validation += job.copies("validation")  # The best epoch is robust too.
        trainer = Trainer(model, hardware, job.checkpoints)
        record(number, trainer.fit(str(number), stage, samples, validation, partial(record, number)))
        if stage.objective == "text" and job.recipe.learns_proxy and (test := job.dataset("test")).examples:
            scorer = Scorer(model, hardware)
            thresholds, _ = validate(scorer, validation.examples, validation.features)
            predictions = scorer(test.texts, test.features, thresholds)
            baseline["baseline_test"] = measure(job.recipe.output, test.examples, predictions, thresholds.post)
    return curve, baseline


def with_fast_tier(
    large: Cascade, job: Job, bundle: Bundle, start: Mapping[str, torch.Tensor] | None = None
) -> tuple[Cascade, Metrics]:
    """Distil a student of the large network into `bundle`, from the weights `start` if given, and find its limits."""
    bundle.save_student(distil(job, large.full, large.thresholds, start))
    student, validation = bundle.student(large.full), job.dataset("validation")
    full, thresholds = full_model(large.full, student), large.thresholds
    if job.recipe.fast.blend:
        thresholds, auc = _thresholds(full, job), partial(_validation_auc, validation)
        if auc(full) < auc(large.full) - MOST_AUC_LOST:
            log.info("The student is left out: it would make the full model worse")
            bundle.drop_student()
            return large, {}
    crawled, fewest = sum(post.kind == "crawl" for post in job.copies(None).posts), job.recipe.fast.fewest_crawl_posts
    if crawled < fewest:
        log.info(
            "The fast tier is off until it has learnt from %d of your posts. Once they are stored, run: "
            "uncloak train %s --retrain student",
            fewest,
            job.lineage.name,
        )
        return Cascade(full, thresholds), {}
    datasets = {"clean": validation, "disguised": job.copies("validation"), "unlabelled": unlabelled_splits(job)[1]}
    tier, figures = choose_margins(full, student, thresholds, datasets)
    log.info(
        "The fast tier is %s: it can decide %.0f%% of validation posts",
        "on" if tier else "off",
        figures["clean_decided"],
    )
    if not tier and not job.recipe.fast.blend:
        bundle.drop_student()
    return Cascade(full, thresholds, (student, tier) if tier else None), figures


def _validation_auc(posts: Dataset, scorer: Scorer) -> float:
    predictions = scorer(posts.texts, posts.features, Thresholds())
    return measure("labels", posts.examples, predictions, 0.5).get("post_auc", 0)


def with_results(manifest: Manifest, cascade: Cascade, job: Job) -> Manifest:
    """The manifest with the figures of the held-out posts, scored as the nightly would score them."""
    output, threshold = job.recipe.output, cascade.thresholds.post
    metrics: dict[str, Metrics] = {}
    calibration: dict[str, list[Metrics]] = {}
    robustness: dict[str, dict[str, Metrics]] = {}
    for split in SPLIT_NAMES[1:]:
        posts, copies = job.dataset(split), job.copies(split, by_others=True)
        if not posts.examples:
            continue
        predictions, disguised = ([d.annotation for d in cascade(s.texts, s.features)] for s in (posts, copies))
        metrics[split] = measure(output, posts.examples, predictions, threshold)
        calibration[split] = reliability(posts.examples, predictions)
        originals = dict(zip(posts.origins, zip(posts.examples, predictions, strict=True), strict=True))
        robustness[split] = robustness_table(
            output, threshold, list(zip(copies.posts, disguised, strict=True)), originals
        )
        if cascade.fast and split == "test":
            in_full = cascade.full(posts.texts, posts.features, cascade.thresholds)
            metrics["full_model_test"] = measure(output, posts.examples, in_full, threshold)
    return replace(manifest, metrics=metrics | manifest.metrics, reliability=calibration, robustness=robustness)
