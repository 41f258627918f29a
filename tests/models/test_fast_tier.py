"""Distillation, the gate, the cascade and its audit."""

import json
import math
import shutil
from dataclasses import replace
from random import Random
from statistics import median
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
import torch
from polars.testing import assert_frame_equal

from support.jobs import QUICK, make_job, request
from uncloak.models import hardware
from uncloak.models.bundle import Bundle
from uncloak.models.hardware import Hardware
from uncloak.models.scoring.blend import Blend
from uncloak.models.scoring.cascade import Audit, Cascade, FastTier
from uncloak.models.scoring.scorer import Margins
from uncloak.models.thresholds import Thresholds, logit
from uncloak.models.training import distil, job_to_bundle
from uncloak.models.training.job_to_bundle import train
from uncloak.tasks import predictor
from uncloak.tasks.predictor import Predictor
from uncloak.tasks.request import Request
from uncloak.warehouse.home import Home
from uncloak.warehouse.inputs.windows import Features
from uncloak.warehouse.records import Annotation
from uncloak.warehouse.settings import Settings

FP32 = Hardware.choose("cpu", "fp32")


def posts(count, seed):
    chance = Random(seed)
    for number in range(count):
        filler = ["".join(chance.choices("今天很好我们的人是不了", k=chance.randint(2, 6))) for _ in range(2)]
        yield {"text": ("，废物，" if number % 2 else "，").join(filler), "label": number % 2}


@pytest.fixture(scope="module")
def distilled(backbone, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fast")
    (folder / "posts.jsonl").write_text("".join(json.dumps(post) + "\n" for post in posts(400, 0)))
    overrides = [*QUICK, "epochs=6", "fast.fewest_validation_posts=30", "fast.epochs=3", "fast.splices=1"]
    overrides += ["disguise.copies=1", "train.adversarial=0", "fast.fewest_crawl_posts=0"]
    wanted = Request("zh-hate", data=str(folder / "posts.jsonl"), backbone=backbone["bert"], overrides=overrides)
    job = make_job(wanted, replace(Settings.from_env(), home=Home(folder)), folder / "job")
    return job, train(job, folder / "bundle", FP32)


def test_the_student_decides_easy_posts_as_the_full_model_would(distilled):
    _, bundle = distilled
    texts = [post["text"] for post in posts(200, 1)]
    both, full = (Predictor(bundle.folder, FP32, fast_tier).verdicts(texts).to_pydict() for fast_tier in (True, False))
    assert set(full["scored_by"]) == {"full"}
    assert both["scored_by"].count("fast") > 100
    assert sum(ours != theirs for ours, theirs in zip(both["flagged"], full["flagged"], strict=True)) <= 4
    assert both["lexicon_hits"] == full["lexicon_hits"]
    assert bundle.manifest.fast_tier_gate["disguised_flags_kept"] >= 98
    assert {"homophone", "emoji"} <= bundle.manifest.robustness["test"].keys()


def test_the_full_model_is_the_mean_of_both_networks_with_or_without_the_tier(distilled):
    job, bundle = distilled
    features, large = job.dataset("validation").features, bundle.scorer(FP32)
    scorers = large, bundle.student(large), bundle.cascade(FP32).full, bundle.cascade(FP32, fast_tier=False).full
    of_large, of_student, *of_full = (np.array([logit(p[0][0]) for p in s.evidence(features)]) for s in scorers)
    assert np.abs(of_large - of_student).max() > 0.1
    np.testing.assert_allclose(of_full, [(of_large + of_student) / 2] * 2, atol=1e-2)


@pytest.mark.parametrize("workload", [1, 40, 10**6])
def test_posts_keep_their_verdicts_however_they_are_cut_into_pieces(distilled, monkeypatch, workload):
    _, bundle = distilled
    texts, model = [post["text"] for post in posts(120, 2)], Predictor(bundle.folder, FP32)
    student, features = model._cascade.fast[0], model._featurizer(texts)[0]
    half = median(margins.post for margins in student.with_margins(texts, features, model.thresholds)[1]) + 1e-3
    model._cascade = replace(model._cascade, fast=(student, FastTier(half, half, 0)))
    expected = pl.DataFrame(model.verdicts(texts))
    assert set(expected["scored_by"]) == {"fast", "full"}
    monkeypatch.setattr(predictor, "CHUNK_CHARACTERS", 70)
    monkeypatch.setattr(hardware.Hardware, "workload", workload)
    assert_frame_equal(pl.DataFrame(model.verdicts(texts)), expected, abs_tol=1e-4)


def test_a_post_is_judged_on_its_own_words_and_its_quote_apart(distilled):
    texts = [
        "今天很好，我们//@甲:我们，废[怒]物，不是",
        "转发微博//@甲:我们，废物，不是",
        "> 我们，废物，不是",
        "[doge]",
    ]
    reply, repost, own, nothing = Predictor(distilled[1].folder, FP32).verdicts(texts).to_pylist()
    assert [row["flagged"] for row in (reply, repost, own, nothing)] == [False, None, True, None]
    assert [(part["text"], part["flagged"]) for part in reply["quoted"]] == [("我们，废[怒]物，不是", True)]
    assert (repost["status"], repost["quoted"][0]["start"], repost["quoted"][0]["flagged"]) == ("empty", 9, True)
    assert (own["quoted"], nothing["status"]) == (None, "empty")


def test_a_failure_in_the_featurizing_thread_reaches_the_caller(distilled, monkeypatch):
    model = Predictor(distilled[1].folder, FP32)
    monkeypatch.setattr(model._featurizer, "_tokens", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        model.verdicts(["废物"])


def test_a_bundle_of_format_2_holds_spans_to_the_margin_of_the_post(distilled, tmp_path):
    manifest = shutil.copytree(distilled[1].folder, tmp_path / "old") / "manifest.json"
    old = {"format_version": 2, "fast_tier": {"flagged_margin": 1.0, "clear_margin": 2.0, "disagreement": 0.01}}
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | old))
    tier, margins = Predictor(manifest.parent, FP32).bundle.manifest.fast_tier, Margins(post=3.0, item=1.5)
    assert (tier.trusts(True, margins), tier.trusts(False, margins)) == (True, False)
    assert replace(tier, clear_item_margin=0.5).trusts(False, margins)


def test_a_student_that_went_wrong_fails_the_audit_and_the_gate(distilled):
    job, bundle = distilled
    side, cascade = job.dataset("train"), bundle.cascade(FP32)
    assert cascade.audit(side.texts, side.features).passed
    student = cascade.fast[0]
    for parameter in student.model.dl4.parameters():
        parameter.neg_()
    full = bundle.cascade(FP32).full
    assert not Cascade(full, cascade.thresholds, (student, FastTier(0, 0, 0))).audit(side.texts, side.features).passed
    assert distil.choose_margins(full, student, cascade.thresholds, {"clean": side})[0] is None


def test_a_student_that_would_spoil_the_blend_is_left_out(distilled, tmp_path, monkeypatch):
    job, bundle = distilled[0], Bundle(shutil.copytree(distilled[1].folder, tmp_path / "bundle"))
    large = Cascade(bundle.scorer(FP32), Thresholds())
    contrary = bundle.student(large.full).model
    contrary.dl4.weight.mul_(-10)
    monkeypatch.setattr(job_to_bundle, "distil", lambda *_: contrary)
    assert job_to_bundle.with_fast_tier(large, job, bundle) == (large, {})
    assert not bundle.has_student


def test_the_audit_finds_a_few_lost_flags_among_many_harmless_posts():
    """Of 4,000 posts the full model flags 400, and the student clears 20 of those, which is 0.5% of all."""
    student_scores = [0.9] * 380 + [0.3] * 20 + [0.01] * 3600
    texts = [str(post) for post in range(4000)]

    def student(texts, *_):
        scores = [student_scores[int(text)] for text in texts]
        return list(map(Annotation, scores)), [Margins(abs(logit(score)), math.inf) for score in scores]

    def full(texts, *_):
        return [Annotation(float(int(text) < 400)) for text in texts]

    cascade = Cascade(full, Thresholds(), (SimpleNamespace(with_margins=student), FastTier(0, 0, 0, 0)))
    features = Features([[]] * 4000)
    assert cascade.audit(texts[::-1], features) == Audit(250, 20, False)
    assert cascade.audit(texts[:385] + texts[400:], features) == Audit(250, 5, True)


@pytest.mark.parametrize("recipe", ["vi-spans", "zh-quads"])
def test_span_and_quadruple_models_get_a_student_too(recipe, backbone, settings, tmp_path, monkeypatch):
    monkeypatch.setattr(distil, "FEWEST_DECIDED", 0)
    overrides = ["fast.fewest_validation_posts=1", "fast.epochs=2", "disguise.copies=1", "fast.blend=0"]
    job = make_job(request(recipe, backbone["bert"], *overrides), settings, tmp_path / "job")
    bundle, side = train(job, tmp_path / "bundle", FP32), job.dataset("validation")
    cascade = bundle.cascade(FP32)
    decisions = replace(cascade, fast=(cascade.fast[0], FastTier(0, 0, 0)))(side.texts, side.features)
    assert all(decision.tier == "fast" and decision.annotation.has(job.recipe.output) for decision in decisions)
    assert bundle.manifest.fast_tier_gate["clean_f1_lost"] <= 0.3
    assert bundle.manifest.fast_tier.item_margin == bundle.manifest.fast_tier.clear_item_margin


def test_a_student_that_has_not_seen_the_crawl_is_blended_but_decides_nothing(
    backbone, settings, tmp_path, monkeypatch
):
    monkeypatch.setattr(job_to_bundle, "MOST_AUC_LOST", 100)
    wanted = request("zh-hate", backbone["bert"], "fast.fewest_validation_posts=1", "fast.epochs=1")
    cascade = train(make_job(wanted, settings, tmp_path / "job"), tmp_path / "bundle", FP32).cascade(FP32)
    assert (cascade.fast, type(cascade.full)) == (None, Blend)


@pytest.mark.parametrize(
    ("name", "kept", "by_crawl", "safe"),
    [
        ("clean", 97, True, True),
        ("clean", 96.9, True, False),
        ("clean", 99, False, False),
        ("unlabelled", 98, True, False),
    ],
)
def test_where_the_crawl_sets_the_margins_labelled_posts_keep_the_promise_alone(name, kept, by_crawl, safe):
    figures = {"flags_kept": kept, "disagreement": 0.01} | ({"post_f1_lost": 0.5} if name == "clean" else {})
    assert distil._flags_are_safe(name, figures, by_crawl) == safe


def test_a_batch_that_does_not_fit_the_gpu_is_halved(distilled, monkeypatch):
    job, bundle = distilled
    side, scorer = job.dataset("validation"), bundle.scorer(FP32)
    expected, forward = scorer.evidence(side.features), scorer.model.forward

    def cramped(batch):
        if len(batch.windows) > 3:
            raise torch.OutOfMemoryError
        return forward(batch)

    monkeypatch.setattr(scorer.model, "forward", cramped)
    torch.testing.assert_close(scorer.evidence(side.features), expected, atol=1e-4, rtol=0)
