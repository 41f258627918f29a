"""Retraining that continues from a version's weights, on a tiny backbone and without Prefect."""

import json
import shutil
from dataclasses import replace
from itertools import count
from random import Random

import pytest

from support.jobs import QUICK, make_job, retrained
from support.stored import deliver, no_grace  # noqa: F401
from uncloak.models.bundle import Bundle
from uncloak.models.hardware import Hardware
from uncloak.models.training.job_to_bundle import train
from uncloak.tasks.forget import forget
from uncloak.tasks.predictor import Predictor
from uncloak.tasks.prepare import continuation
from uncloak.tasks.prepare.split import in_split, stored_split, text_keys
from uncloak.tasks.request import Parent, Request
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.home import Home
from uncloak.warehouse.inputs.examples import read_examples, text_key
from uncloak.warehouse.review.import_sheet import review_post
from uncloak.warehouse.settings import Settings

FP32 = Hardware.choose("cpu", "fp32")
INSULT, NEW_WORD = "废物", "书店书店书店"


def texts(word, number, seed):
    chance = Random(seed)
    return [word.join("".join(chance.choices("今天很好我们的人是不了", k=4)) for _ in range(2)) for _ in range(number)]


@pytest.fixture(scope="module")
def trained(backbone, tmp_path_factory):
    """A folder with a labelled file, the home that trained on it, and the bundle; and the request."""
    folder = tmp_path_factory.mktemp("parent")
    posts = [{"text": text, "label": word == INSULT} for word in (INSULT, "，") for text in texts(word, 100, 0)]
    (folder / "posts.jsonl").write_text("".join(json.dumps(post) + "\n" for post in posts))
    keys = [*QUICK, "epochs=5", "fast.fewest_validation_posts=10", "fast.epochs=2", "disguise.sample=2"]
    asked = Request("zh-hate", data=str(folder / "posts.jsonl"), backbone=backbone["bert"], overrides=keys)
    job = make_job(asked, replace(Settings.from_env(), home=Home(folder / "home")), folder / "job")
    train(job, folder / "bundle", FP32)
    return folder, asked


@pytest.fixture
def parent(trained, settings):
    shutil.copytree(trained[0] / "home", settings.home.root)
    return Bundle(trained[0] / "bundle")


@pytest.fixture
def review(warehouse, tmp_path):
    """Stores a post for each text, with a moderator's verdict if one is given. Returns their ids."""
    numbers = count()

    def review(posts, verdict=None):
        ids = {str(next(numbers)): text for text in posts}
        rows = "".join(f"{number},zh,{text}\n" for number, text in ids.items())
        deliver(warehouse, tmp_path / f"{min(ids)}.csv", f"id,lang,text\n{rows}")
        for number in ids if verdict else ():
            review_post(warehouse, number, None, {"verdict": verdict, "reviewer": "lan"})
        return list(ids)

    return review


def planned(bundle, asked, settings, retrain="continue"):
    parent = Parent("zh-hate/1", "digest", bundle.folder, retrain)
    return continuation.plan_continuation.fn(replace(asked.plan(), parent=parent), settings)


def flags(bundle, word):
    return sum(Predictor(bundle.folder, FP32, fast_tier=False).verdicts(texts(word, 20, 9))["flagged"].to_pylist())


def test_a_continued_model_learns_the_reviews_and_keeps_what_it_knew(
    trained, parent, review, settings, warehouse, tmp_path, monkeypatch, caplog
):
    asked, reviewed = trained[1], texts(NEW_WORD, 25, 1)
    ids = review(reviewed, "hateful")
    monkeypatch.setattr(continuation, "FEWEST_REPLAYED", 100)
    monkeypatch.setattr(continuation, "NEW_POST_REPEATS", 6)  # A tiny network needs more steps.
    child = retrained(parent, asked, "continue", settings, tmp_path / "child")

    assert flags(parent, NEW_WORD) < 5
    assert [flags(child, word) for word in (NEW_WORD, INSULT, "，")] == [20, 20, 0]
    parent.verify()
    assert (child.recipe, child.manifest.thresholds.post) == (parent.recipe, parent.manifest.thresholds.post)
    assert [link["version"] for link in child.manifest.lineage.parents] == ["parent/1"]
    assert text_keys(child, "train") == text_keys(parent, "train") | set(map(text_key, reviewed))
    assert text_keys(child, "validation") == text_keys(parent, "validation")
    assert len(stored_split(child, settings)) == len(stored_split(parent, settings)) + 25

    review_post(warehouse, ids[0], None, {"verdict": "harmless", "reviewer": "lan"})
    sample = in_split(read_examples(planned(child, asked, settings).sample.path), "train")
    assert "on 1 new posts and a replay of 100" in caplog.text
    assert [post.gold.score for post in sample if post.text == reviewed[0]] == [0] * 6

    forget([(None, ids[1])], settings)
    assert planned(child, asked, settings) is None
    assert "learnt from 1 of your posts that are not in the training data now" in caplog.text
    assert planned(parent, asked, settings)  # It never saw that post.


def test_what_cannot_be_continued_is_trained_from_the_backbone(trained, parent, settings, tmp_path, caplog):
    folder, asked = trained
    lines = (folder / "posts.jsonl").read_text().splitlines(keepends=True)
    more = [json.dumps({"text": text, "label": 1}) + "\n" for text in texts(NEW_WORD, 300, 2)]
    (shorter := tmp_path / "shorter.jsonl").write_text("".join(lines[20:]))
    (longer := tmp_path / "longer.jsonl").write_text("".join(lines + more))
    damaged = Bundle(shutil.copytree(parent.folder, tmp_path / "damaged"))
    (damaged.folder / "model.safetensors").write_bytes(b"cut")
    for bundle, changes, reason in (
        (parent, {"overrides": [*asked.overrides, "epochs=9"]}, "its recipe was another"),
        (parent, {"data": str(shorter)}, "not in the training data now"),
        (parent, {"data": str(longer)}, "most of the training posts are new"),
        (damaged, {}, "its files are damaged"),
    ):
        assert planned(bundle, replace(asked, **changes), settings) is None
        assert reason in caplog.messages[-1]


def test_a_bundle_from_another_home_goes_on_without_its_backbone(trained, review, settings, caplog):
    review(texts(NEW_WORD, 2, 1), "hateful")
    assert planned(Bundle(trained[0] / "bundle"), replace(trained[1], backbone="/elsewhere/bert0"), settings)
    assert "on 2 new posts" in caplog.text


def test_the_student_alone_is_distilled_again(trained, parent, review, settings, tmp_path, caplog):
    review(texts("，", 50, 3))
    review(texts(NEW_WORD, 2, 1), "hateful")
    child = retrained(parent, trained[1], "student", settings, tmp_path / "child")
    changed = {name for name, checksum in child.manifest.files.items() if parent.manifest.files[name] != checksum}
    assert changed - {"sides.parquet"} == {"student.safetensors"}
    assert (child.folder / "model.safetensors").samefile(parent.folder / "model.safetensors")
    assert text_keys(child, "train") == text_keys(parent, "train")  # It was not shown the reviews' labels.
    parent.verify()

    with parent.derive(tmp_path / "alone") as copy:
        copy.drop_student()
    with pytest.raises(UncloakError, match="no student to distil"):
        planned(Bundle(tmp_path / "alone"), trained[1], settings, "student")
