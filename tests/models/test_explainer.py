"""A flag explains itself, and a term that is accepted after training raises the score."""

import json
from dataclasses import replace
from random import Random

import numpy as np
import pytest

from support.jobs import QUICK, make_job
from uncloak.models.hardware import Hardware
from uncloak.models.training.job_to_bundle import train
from uncloak.models.training.tune_thresholds import post_thresholds
from uncloak.tasks.predictor import Predictor
from uncloak.tasks.request import Request
from uncloak.warehouse.home import Home
from uncloak.warehouse.inputs.examples import lexicon_table, read_lexicon
from uncloak.warehouse.inputs.featurizer_files import FeaturizerFiles
from uncloak.warehouse.inputs.recipe_sections import MixSettings
from uncloak.warehouse.licences import OWN
from uncloak.warehouse.records import Entry
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.tables.training import LEXICONS

FP32 = Hardware.choose("cpu", "fp32")
FILLER = "今天很好我们的人是不了"
LABELS = {
    "废物": {"label": 1, "kind": "insult", "groups": []},
    "没素质": {"label": 1, "kind": "group_attack", "groups": ["Region"]},
    "": {"label": 0},
}


def post(words, chance):
    filler = ["".join(chance.choices(FILLER, k=chance.randint(2, 6))) for _ in range(3)]
    return "，".join([filler[0], words or filler[1], filler[2]])


@pytest.fixture(scope="module")
def bundle(backbone, tmp_path_factory):
    folder, chance = tmp_path_factory.mktemp("explainer"), Random(0)
    rows = [{"text": post(words, chance), **LABELS[words]} for words in [*LABELS, ""] * 600]
    (folder / "posts.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    (folder / "terms.csv").write_text("term\n废物\n没素质\n", "utf-8")
    overrides = [*QUICK, "epochs=1", "disguise.copies=0", "disguise.sample=1", f"lexicon.files={folder / 'terms.csv'}"]
    wanted = Request("zh-hate", data=str(folder / "posts.jsonl"), backbone=backbone["bert"], overrides=overrides)
    job = make_job(wanted, replace(Settings.from_env(), home=Home(folder)), folder / "job")
    return train(job, folder / "bundle", FP32)


def test_a_flag_has_its_words_its_kind_and_its_groups_although_no_post_had_spans(bundle):
    texts = [post(words, Random(1)) for words in LABELS]
    rows = Predictor(bundle.folder, FP32).verdicts(texts).to_pylist()
    assert [(row["flagged"], row["kind"], row["groups"], [span["text"] for span in row["spans"]]) for row in rows] == [
        (True, "insult", [], ["废物"]),
        (True, "group_attack", ["Region"], ["没素质"]),
        (False, None, None, []),
    ]


def test_a_term_accepted_after_training_flags_its_posts_and_no_others(bundle, tmp_path):
    with bundle.derive(tmp_path / "derived") as derived:
        path = FeaturizerFiles(derived.featurizer).lexicon
        lexicon = [*read_lexicon(path), Entry("天了很", "phrase", "zh", OWN, OWN)]
        LEXICONS.write_version(lexicon_table(lexicon), path)
    texts = ["我们，天了很，是不", "我们，今天好，是不"]
    flags = [
        Predictor(folder, FP32).verdicts(texts)["flagged"].to_pylist()
        for folder in (bundle.folder, tmp_path / "derived")
    ]
    assert flags == [[False, False], [True, False]]


def test_the_threshold_for_a_crawl_gives_fewer_false_flags_and_true_probabilities():
    chance = np.random.default_rng(0)
    gold = np.arange(20_000) % 2 == 0
    probabilities = 1 / (1 + np.exp(-chance.normal(np.where(gold, 2, -2), 2)))
    benchmark, crawl = (
        post_thresholds(probabilities, gold, MixSettings(prevalence=prevalence)) for prevalence in (0, 0.1)
    )
    scores = [np.array(list(map(each.calibrated, probabilities))) for each in (benchmark, crawl)]
    assert (scores[0][~gold] >= benchmark.post).mean() == pytest.approx(0.16, abs=0.05)
    assert (scores[1][~gold] >= crawl.post).mean() == pytest.approx(0.05, abs=0.025)
    assert 0.1 * scores[1][gold].mean() + 0.9 * scores[1][~gold].mean() == pytest.approx(0.1, abs=0.005)
