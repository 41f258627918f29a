"""The contract that every family keeps, on every built-in recipe."""

import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from support.jobs import make_job, request
from uncloak.features.featurizer import Featurizer
from uncloak.models.encoders.backbone import Encoder
from uncloak.models.encoders.batch import Batch
from uncloak.models.families.registry import FAMILIES
from uncloak.models.hardware import Hardware
from uncloak.models.metrics.measures import headline, measure
from uncloak.models.recipes.load import BUILT_IN
from uncloak.models.training import loop
from uncloak.models.training.job_to_bundle import train
from uncloak.models.training.optimizer import Optimizer
from uncloak.tasks.predictor import Predictor
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.home import Home
from uncloak.warehouse.settings import Settings

FP32 = Hardware.choose("cpu", "fp32")
FORMATS = {"vi-spans": "xlm_roberta", "vi-spans-paper": "phobert", "zh-hate": "distilbert"}
EPOCHS = {"zh-quads-paper": 60, "zh-quads": 40, "reclaim-paper": 12}


@pytest.fixture(scope="module", params=BUILT_IN)
def trained(request, backbone, tmp_path_factory):
    return _train(request.param, backbone, tmp_path_factory.mktemp(request.param))


def _train(recipe, backbone, folder):
    (folder / "terms.csv").write_text("term,categories,lang\n废物,others,zh\n没素质,Region,zh\nidiot,,en\n", "utf-8")
    overrides = [f"epochs={EPOCHS.get(recipe, 25)}", f"lexicon.files={json.dumps([str(folder / 'terms.csv')])}"]
    overrides += ["train.dropout=0", "train.attention_dropout=0", "train.adversarial=0", "train.tune_thresholds=false"]
    overrides += ["disguise.copies=0"]
    wanted = request(recipe, backbone[FORMATS.get(recipe, "bert")], *overrides)
    job = make_job(wanted, replace(Settings.from_env(), home=Home(folder)), folder / "job")
    with pytest.MonkeyPatch.context() as patch:  # Overfitting is the point, so choose the epoch on the training posts.
        side = job.dataset("train")
        patch.setattr(job, "dataset", lambda split: side)
        patch.setattr(job, "copies", lambda split, by_others=False: side.where(lambda _: False))
        bundle = train(job, folder / "bundle", FP32)
    return SimpleNamespace(job=job, bundle=bundle, predictor=Predictor(bundle.folder, FP32), kind=job.recipe.output)


def test_gold_survives_encode_and_decode(trained):
    model = trained.bundle.scorer(FP32).model
    examples, features = (side := trained.job.dataset("train")).examples, side.features
    decoded = [
        model.decode(example.text, windows, [model.targets(window, example.gold) for window in windows], 0.5)
        for example, windows in zip(examples, features.posts, strict=True)
    ]
    # A word can reach past a gold span's edge, so the word variant cannot be exact.
    floor = 98 if trained.job.recipe.features.unit == "word" else 100
    assert headline(trained.kind, measure(trained.kind, examples, decoded, 0.5)) >= floor


def test_overfits_and_reloads_from_raw_text(trained):
    examples = trained.job.dataset("train").examples
    predictions = trained.predictor.predict(examples)
    assert headline(trained.kind, measure(trained.kind, examples, predictions, 0.5)) > 90


def test_scoring_builds_the_features_that_training_stored(trained):
    side = trained.job.dataset("validation") + trained.job.copies("test")
    featurize = Featurizer.load(trained.job.recipe.features, trained.bundle.featurizer)
    assert featurize(side.texts, [e.bio for e in side.examples])[0].to_table() == side.features.to_table()


def test_neighbours_change_nothing(trained):
    side = trained.job.dataset("validation")
    together = trained.predictor.predict([*side.examples, replace(side.examples[0], text=" ".join(side.texts))])
    for example, among in zip(side.examples, together, strict=False):
        (alone,) = trained.predictor.predict([example])
        assert alone.score == pytest.approx(among.score, abs=1e-4)
        assert [span.text for span in alone.spans or ()] == [span.text for span in among.spans or ()]
        assert [quad.argument for quad in alone.quads or ()] == [quad.argument for quad in among.quads or ()]


def test_empty_odd_and_very_long_posts(trained):
    long = " ".join(example.text for example in trained.job.dataset("train").examples) * 3
    texts = ["", " \n", "\u200b", "😀𠮷 [SEP] <s> idiot 龘", long]
    rows = trained.predictor.verdicts(texts).to_pylist()
    assert [row["status"] for row in rows] == [
        "empty",
        "empty",
        "no_term" if trained.job.recipe.reclaims else "ok",
        "ok",
        "ok",
    ]
    assert rows[0]["score"] is None
    assert [hit["term"] for hit in rows[3]["lexicon_hits"]] == ["idiot"]
    assert all(0 <= row["score"] <= 1 for row in rows[3:])
    last = rows[-1]
    places = [*last["lexicon_hits"], *(last["spans"] or ()), *(quad["argument"] for quad in last["quads"] or ())]
    assert max(place["end"] for place in places) > 0.9 * len(long)
    assert all(long[place["start"] : place["end"]] == place["text"] for place in places)


@pytest.mark.parametrize("precision", ["bf16", "auto"])  # Auto is int8 where the CPU has it.
def test_narrow_arithmetic_stays_close_to_fp32(trained, precision):
    texts = [example.text for example in trained.job.dataset("train").examples[:8]]
    half = Predictor(trained.bundle.folder, Hardware.choose("cpu", precision))
    scores = [predictor.verdicts(texts)["score"].to_numpy() for predictor in (half, trained.predictor)]
    assert np.abs(scores[0] - scores[1]).max() < 0.05


class Killed(Exception):
    pass


@pytest.mark.parametrize("recipe", ["vi-spans", "zh-hate-paper", "zh-quads"])
def test_resumed_training_agrees(recipe, backbone, settings, tmp_path, monkeypatch):
    stages = '[{trainable=["head"], epochs=1}, {epochs=2, rate=1e-3}]'
    job = make_job(request(recipe, backbone["bert"], f"stages={stages}"), settings, tmp_path / "job")
    unbroken = train(job, tmp_path / "unbroken", FP32)

    step, steps = Optimizer.step, []

    def mortal(*arguments):
        steps.append(arguments[1])
        if len(steps) % 3 == 0:
            raise Killed
        return step(*arguments)

    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(Optimizer, "step", mortal)
    kills = 0
    while kills < 20:
        try:
            resumed = train(job, tmp_path / "resumed", FP32)
            break
        except Killed:
            kills += 1
    assert 2 < kills < 20
    assert resumed.manifest.files["model.safetensors"] == unbroken.manifest.files["model.safetensors"]


def test_stops_early_and_trains_only_the_named_parts(backbone, settings, tmp_path):
    wanted = request("zh-hate", backbone["bert"], "epochs=30", "patience=2", "trainable=head")
    job = make_job(wanted, settings, tmp_path / "job")
    qualities = iter([60, 70, 65, 64, 99])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(loop, "headline", lambda *_: next(qualities))
        bundle = train(job, tmp_path / "bundle", FP32)
    assert len(bundle.manifest.curve) == 4
    before, after = Encoder.pretrained(job.recipe).state_dict(), bundle.scorer(FP32).model.encoder.state_dict()
    assert all(torch.equal(before[name], after[name]) for name in before)

    weights = bundle.folder / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4] + b"\1\2\3\4")
    with pytest.raises(UncloakError, match=r"damaged: model\.safetensors"):
        Predictor(bundle.folder, FP32)


@pytest.mark.parametrize(
    ("recipe", "ablation"),
    [
        ("zh-hate-paper", "features.pinyin=false"),
        ("zh-hate-paper", "features.glyphs=false"),
        ("zh-hate-paper", "features.english=false"),
        ("zh-hate-paper", "pglhate.semantic_augmentation=false"),
        ("zh-hate-paper", "pglhate.fusion=static"),
        ("zh-quads-paper", "slaf.structural_prior=false"),
        ("zh-quads-paper", "slaf.category_attention=false"),
        ("zh-quads-paper", "slaf.multi_label=false"),
        ("zh-quads", "slaf.multi_label=false"),
    ],
)
def test_each_ablation_changes_the_loss_and_reaches_every_parameter(recipe, ablation, backbone, settings, tmp_path):
    (tmp_path / "terms.csv").write_text("term,categories\n废物,others\n没素质,Region\n", "utf-8")
    losses = []
    for extra in ([], [ablation]):
        wanted = request(recipe, backbone["bert"], f"lexicon.files={tmp_path / 'terms.csv'}", *extra)
        job = make_job(wanted, settings, tmp_path / f"job{len(extra)}")
        torch.manual_seed(0)
        model = FAMILIES[job.recipe.family](job.recipe, Encoder.pretrained(job.recipe))
        examples, features = (side := job.dataset("train")).examples, side.features
        batch = Batch([windows[0] for windows in features.posts], features.glyphs, FP32.device)
        targets = [model.targets(window, e.gold) for window, e in zip(batch.windows, examples, strict=True)]
        losses.append(model.loss(model(batch), batch, targets))
        losses[-1].backward()
        assert all(parameter.grad is not None and parameter.grad.isfinite().all() for parameter in model.parameters())
    assert losses[0] != losses[1]


def test_the_folded_head_is_the_papers(backbone, tmp_path):
    wanted = request("vi-spans", backbone["xlm_roberta"], "disguise.copies=0", "vihateoff.mask_at_input=false")
    job = make_job(wanted, replace(Settings.from_env(), home=Home(tmp_path)), tmp_path / "job")
    model = FAMILIES["vihateoff"](job.recipe, Encoder.pretrained(job.recipe)).eval()
    batch = Batch([window for post in job.dataset("train").features.posts for window in post], {}, FP32.device)
    y1, y2 = model.encoder(batch, model.input_channels(batch)), batch.pad(batch.packed("lexicon_mask"))[..., None]
    assert y2.any()
    torch.testing.assert_close(model(batch), model.dl4(model.dl3(model.dl1(y1) + model.dl2(y1 * y2)))[..., 0])
