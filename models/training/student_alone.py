"""From a job and a teacher to a bundle that holds only a student, with word embeddings of its own."""

import logging
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from uncloak.models.bundle import Bundle, Manifest
from uncloak.models.encoders.student import StudentEncoder
from uncloak.models.families.base import Family
from uncloak.models.families.registry import FAMILIES
from uncloak.models.hardware import Hardware, keep_freed_memory
from uncloak.models.job import Dataset, Job
from uncloak.models.recipes.schema import Recipe
from uncloak.models.scoring.cascade import Cascade
from uncloak.models.scoring.scorer import Scorer
from uncloak.models.training.job_to_bundle import copy_inputs, with_results
from uncloak.models.training.loop import Trainer
from uncloak.models.training.samples import Sample, Samples
from uncloak.models.training.tune_thresholds import validate
from uncloak.warehouse.inputs.windows import Window
from uncloak.warehouse.records import GENERATED, Array
from uncloak.warehouse.storage.atomic import atomic

log = logging.getLogger(__name__)

WORD_WIDTH = 256
WORD_SPREAD = 0.25
"""The standard deviation that the embeddings start with. A step of the optimiser then moves a rare word little."""


def train_student(job: Job, teacher: Bundle, teacher_ids: Array, out: Path, hardware: Hardware) -> Bundle:
    """Train the job's student and write its bundle to `out`. `teacher_ids` has the teacher's id of each token."""
    keep_freed_memory()
    recipe, full, validation = job.recipe, teacher.scorer(hardware), job.dataset("validation")
    torch.manual_seed(recipe.train.seed)
    student = _untrained(recipe, full.model.encoder.words.weight[teacher_ids].float()).to(hardware.device)
    samples = _samples(job, student, full, teacher_ids)
    del full
    trainer = Trainer(student, hardware.for_training(), job.checkpoints)
    curve = [{"stage": 1} | epoch for epoch in trainer.fit("1", recipe.stages[0], samples, validation)]
    with atomic(out) as draft:
        bundle = Bundle(draft)
        bundle.save_student_alone(student, recipe)
        copy_inputs(job, bundle)
        scorer = bundle.scorer(hardware)
        thresholds, _ = validate(scorer, validation.examples, validation.features)
        manifest = Manifest(thresholds, {}, curve, str(hardware), job.lineage, bundle.checksums())
        bundle.seal(with_results(manifest, Cascade(scorer, thresholds), job))
    shutil.rmtree(job.checkpoints)
    return Bundle(out)


def _untrained(recipe: Recipe, teachers_words: Tensor) -> Family:
    encoder = StudentEncoder(nn.Embedding.from_pretrained(_principal_components(teachers_words)), owns_words=True)
    # At a crawl's strict threshold, the F1 that chooses among epochs would mostly measure where that happens to fall.
    student = FAMILIES[recipe.family](replace(recipe, mix=replace(recipe.mix, prevalence=0.0)), encoder)
    for channel in student.children():
        if isinstance(channel, nn.Embedding):  # The lexicon's marks start as strong as a word. Row 0 is "no mark".
            nn.init.normal_(channel.weight[1:], std=WORD_SPREAD)
    return student


def _principal_components(table: Tensor) -> Tensor:
    """[V, H] to [V, at most WORD_WIDTH]."""
    centred = table - table.mean(0)
    _, directions = torch.linalg.eigh(centred.T @ centred)  # The strongest come last.
    narrow = centred @ directions[:, -WORD_WIDTH:]
    return narrow * (WORD_SPREAD / narrow.std())


def _samples(job: Job, student: Family, teacher: Scorer, teacher_ids: Array) -> Samples:
    """Real posts and unlabelled texts get the teacher's outputs as targets.

    Generated posts and disguised copies keep their labels, which cost nothing: the teacher's pass is the slow part.
    """
    train, unlabelled = job.dataset("train"), job.copies(None)
    taught = _teachers_outputs(train.where(lambda p: p.example.corpus != GENERATED) + unlabelled, teacher, teacher_ids)
    gold = Samples.from_gold(student, train, job.copies("train"))
    posts = [_as_taught(post, taught) for post in gold.posts]
    posts += [[[(window, taught[id(window)]) for window in post]] for post in unlabelled.features.posts]
    return replace(gold, posts=posts)


def _as_taught(post: Sequence[Sequence[Sample]], taught: dict[int, Array]) -> Sequence[Sequence[Sample]]:
    """A post with the teacher's targets, if it has any. Its copies get the teacher's score, so that the two agree."""
    written, *copies = post
    if id(written[0][0]) not in taught:
        return post
    written = [(window, taught[id(window)]) for window, _ in written]
    if len(written) == 1:
        score = written[0][1][:1]
        copies = [[(window, np.append(score, targets[1:])) for window, targets in copy] for copy in copies]
    return [written, *copies]


def _teachers_outputs(texts: Dataset, teacher: Scorer, teacher_ids: Array) -> dict[int, Array]:
    """The teacher's evidence for each window, by the window's `id`."""

    def for_teacher(window: Window) -> Window:
        heard = None if window.heard_ids is None else teacher_ids[window.heard_ids]
        return replace(window, input_ids=teacher_ids[window.input_ids], heard_ids=heard)

    windows = [window for post in texts.features.posts for window in post]
    log.info("The teacher reads %d texts, %d tokens", len(texts.posts), sum(map(len, windows)))
    evidence = teacher.evidence(replace(texts.features, posts=[list(map(for_teacher, windows))]))[0]
    return dict(zip(map(id, windows), evidence, strict=True))
