"""The built-in models, from distilling to replacement. Tiny ones stand in for those of the package."""

import json
import subprocess
import sys
from dataclasses import replace

import polars as pl
import pytest

import uncloak as package
from support.built_in import sample_as_corpus, teacher
from support.jobs import make_job, request, retrained
from uncloak.features.lang.languages import language
from uncloak.flows.commands.demo import SAMPLE
from uncloak.flows.lexicon import refresh_lexicon
from uncloak.flows.requests import plans_for
from uncloak.flows.score import score_posts
from uncloak.flows.train import register_model
from uncloak.models.bundle import Bundle
from uncloak.models.hardware import Hardware
from uncloak.models.training.job_to_bundle import train
from uncloak.tasks.built_in import built_in_folders
from uncloak.tasks.predictor import Predictor
from uncloak.tasks.registry.built_in import register_built_ins
from uncloak.tasks.registry.versions import Registry
from uncloak.tasks.request import Request
from uncloak.tasks.versions.distil import MOST_BYTES, distil_built_in
from uncloak.tasks.versions.revise_lexicon import lexicon_of
from uncloak.warehouse.current import current_verdicts
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.home import Home
from uncloak.warehouse.settings import Settings

CPU = Hardware.choose("cpu", "fp32")
INSULT, HARMLESS, ENGLISH = "你真是个廢物", "这家书店很安静", "The new library opens on Monday"


@pytest.fixture(scope="module")
def workshop(backbone, tmp_path_factory):
    """The settings of a home that trained a teacher, the teacher, and a folder with its student."""
    folder = tmp_path_factory.mktemp("built-in")
    settings = replace(Settings.from_env(), home=Home(folder / "home"), precision="fp32")
    with sample_as_corpus():
        full = teacher("zh-hate", backbone["bert"], settings, folder)
        student = distil_built_in(str(full.folder), folder / "student", 300, 20, 10, settings)
    harmless, insult = Predictor(student.folder, CPU).verdicts([HARMLESS, INSULT])["score"].to_pylist()
    assert harmless < insult
    with student.derive(folder / "models" / "zh-hate") as copy:  # Five validation posts cannot place a threshold.
        thresholds = replace(copy.manifest.thresholds, post=(harmless + insult) / 2)
        copy.manifest = replace(copy.manifest, thresholds=thresholds)
    return settings, full, folder / "models"


@pytest.fixture
def built_in(workshop, settings, monkeypatch):
    monkeypatch.setenv("UNCLOAK_BUILT_IN", str(workshop[2]))
    monkeypatch.setenv("UNCLOAK_PRECISION", "fp32")
    return Bundle(workshop[2] / "zh-hate")


def test_a_student_holds_nothing_of_the_team_or_the_machine(workshop, built_in, tmp_path_factory):
    assert {entry.source for entry in lexicon_of(workshop[1])} > {"gazetteer", "own data"}
    assert {entry.source for entry in lexicon_of(built_in) if entry.form != "everyday"} == {"gazetteer"}
    assert [name for name in built_in.manifest.files if "pinned" in name] == ["featurizer/pinned/featurizer.json.gz"]
    stored = b"".join(path.read_bytes() for path in built_in.folder.rglob("*") if path.is_file())
    assert bytes(tmp_path_factory.getbasetemp()) not in stored and bytes(SAMPLE) not in stored
    assert "thu-coai/COLDataset" in (built_in.folder / "README.md").read_text("utf-8")


def test_the_command_writes_a_student_and_prints_its_card(workshop, uncloak, tmp_path, monkeypatch):
    settings, full, _ = workshop
    monkeypatch.setenv("UNCLOAK_HOME", str(settings.home.root))
    monkeypatch.setenv("UNCLOAK_PRECISION", "fp32")
    with sample_as_corpus():
        card = uncloak(
            "distil", full.folder, "--out", tmp_path / "out", "--generated=0", "--unlabelled=5", "--epochs=1"
        )
    assert "# The built-in `zh-hate`" in card
    assert Bundle(tmp_path / "out").is_student_alone


def test_a_built_in_model_is_retrained_as_the_small_model_that_it_is(built_in, settings, tmp_path):
    with sample_as_corpus():
        child = retrained(built_in, Request("zh-hate", overrides=["mix={}"]), "continue", settings, tmp_path)
    assert child.is_student_alone and child.recipe == built_in.recipe
    assert child.manifest.files["student.safetensors"] != built_in.manifest.files["student.safetensors"]
    assert Predictor(child.folder, CPU).verdicts([HARMLESS, INSULT])["score"].to_numpy().argmax() == 1


def test_what_may_not_be_given_away_is_not_distilled(workshop, tmp_path):
    settings, full, models = workshop
    with full.derive(tmp_path / "research") as copy:
        copy.manifest = replace(copy.manifest, lineage=replace(copy.manifest.lineage, licence="CC-BY-NC-4.0"))
    own = make_job(request("zh-hate", full.recipe.backbone, "disguise.copies=0"), settings, tmp_path / "job")
    with full.derive(tmp_path / "private") as copy:
        copy.manifest = replace(copy.manifest, lineage=own.lineage)
    for model, out, home, message in (
        (tmp_path / "private", tmp_path / "out", settings.home, "your own posts"),
        (tmp_path / "research", tmp_path / "out", settings.home, "a company may not use it"),
        (models / "zh-hate", tmp_path / "out", settings.home, "must be a full model"),
        (full.folder, tmp_path / "out", Home(tmp_path), "not in this warehouse"),
        (full.folder, full.folder, settings.home, "neither an empty folder nor a built-in model"),
    ):
        with pytest.raises(UncloakError, match=message):
            distil_built_in(str(model), out, 1, 1, 1, replace(settings, home=home))
    assert not (tmp_path / "out").exists()


def test_check_stores_nothing_and_loads_no_slow_library(built_in, environment, settings):
    slow = ["transformers", "numba", "mlflow", "prefect", "pandas", "polars", "scipy", "pypinyin", "torch._dynamo"]
    program = "import sys; from uncloak.flows.cli import main\ntry: main()\n"
    program += f"finally: print(sys.modules.keys() & {slow}, file=sys.stderr)"
    result = subprocess.run(
        [sys.executable, "-c", program, "check", INSULT, HARMLESS, ENGLISH, " ", "--json"],
        env=environment | {"UNCLOAK_BUILT_IN": str(built_in.folder.parent)},
        capture_output=True,
        text=True,
    )
    assert result.stderr == "set()\n" and not settings.home.root.exists()
    rows = json.loads(result.stdout)
    assert [(row["lang"], row["model"], row["status"], row["flagged"]) for row in rows] == [
        ("zh", "zh-hate", "ok", True),
        ("zh", "zh-hate", "ok", False),
        ("en", None, "unsupported_language", None),
        ("und", None, "empty", None),
    ]
    assert rows[0]["lexicon_hits"] == package.check(INSULT)[0]["lexicon_hits"] != []


def test_check_explains_a_flag_and_refuses_bad_input(built_in, uncloak):
    printed = uncloak("check", INSULT, "--lang", "Chinese")
    assert "flagged" in printed and "⟦" in printed and "insult" in printed and "廢物 is 废物 in disguise" in printed
    assert "language code" in uncloak("check", INSULT, "--lang", "中", fails=True)
    assert package.check("đồ ngu")[0]["status"] == "unsupported_language"
    for texts, message in (([HARMLESS, None], "Text 2 is of type NoneType"), ("\udcff", "not valid Unicode")):
        with pytest.raises(UncloakError, match=message):
            package.check(texts)
    assert package.check([]) == []


def test_a_fresh_home_scores_takes_terms_and_trains_its_own(
    built_in, prefect, backbone, settings, warehouse, uncloak, tmp_path, monkeypatch
):
    monkeypatch.setenv("UNCLOAK_DATASETS", str(tmp_path))  # No corpus can be had.
    pl.DataFrame({"text": [INSULT, HARMLESS]}).write_csv(crawl := tmp_path / "crawl.csv")
    score_posts([str(crawl)])
    verdicts = current_verdicts(warehouse).select("text", "model", "model_version", "flagged").collect()
    assert set(verdicts.rows()) == {(INSULT, "zh-hate", 1, True), (HARMLESS, "zh-hate", 1, False)}
    registry = Registry(settings)
    assert (
        "featurizer/pinned/frequencies.json.gz"
        in Bundle(registry.bundle_folder(registry.resolve("zh-hate"))).manifest.files
    )
    assert [plan.request for plan in plans_for(settings, *[None] * 6)] == [Request("zh-hate", name="zh-hate")]
    assert refresh_lexicon() == []

    (terms := tmp_path / "terms.csv").write_text("term,lang,decision\n蛙呆,zh,accept\n", "utf-8")
    assert "zh-hate/2 is the champion" in uncloak("lexicon", "import", terms)
    (row,) = package.check("楼上真是个蛙呆")
    assert (row["model_version"], [hit["term"] for hit in row["lexicon_hits"]]) == (2, ["蛙呆"])

    harmless = language("zh").identity_probes[::3]
    texts = [*harmless, *(f"{text[:-1]}废物废物" for text in harmless)]
    own = tmp_path / "own.csv"
    pl.DataFrame({"text": texts, "label": [int("废物" in text) for text in texts]}).write_csv(own)
    asked = replace(request("zh-hate-paper", backbone["bert"], "epochs=4"), data=str(own), name="zh-hate")
    trained = train(make_job(asked, settings, tmp_path / "job"), tmp_path / "trained", CPU)
    assert (decision := register_model(trained.folder).decision).promoted, decision.reason
    assert package.check(HARMLESS)[0]["model_version"] == 3

    registry.client.rename_registered_model("zh-hate", "ours")
    for in_production in (("vi-spans",), ("zh-hate", "ours")):
        register_built_ins(None, replace(settings, models=in_production))
        assert registry.find("zh-hate") is None


def test_the_models_in_the_package_are_whole_and_see_through_a_disguise(settings, monkeypatch):
    monkeypatch.delenv("UNCLOAK_BUILT_IN")
    folders = built_in_folders()
    assert folders.keys() == {"zh", "vi", "en"}
    posts = {"zh": ["楼上真是个沸物", HARMLESS], "vi": ["Nói thế à, đồ nguuu", "Con mèo nhà mình ngủ cả ngày"]}
    posts["en"] = ["what a total id1ot", ENGLISH]
    for lang, folder in folders.items():
        assert sum(path.stat().st_size for path in folder.rglob("*")) <= MOST_BYTES
        insult, harmless = package.check(posts[lang])
        assert insult["flagged"] and insult["spans"] and not harmless["flagged"]
        assert any(hit["disguise"] for hit in insult["lexicon_hits"])
