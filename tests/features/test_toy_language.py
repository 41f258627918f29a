"""A language is one folder and one entry."""

from dataclasses import replace
from itertools import product

import polars as pl

from support.jobs import make_job, request
from uncloak.features.lang.disguises import DisguiseKind
from uncloak.features.lang.languages import LANGUAGES
from uncloak.features.lang.record import Evidence, Language
from uncloak.features.lang.routing import detect_language, route
from uncloak.models.hardware import Hardware
from uncloak.models.training.job_to_bundle import train
from uncloak.tasks.predictor import Predictor
from uncloak.tasks.registry import promotion, tracking
from uncloak.tasks.registry.register import register_bundle
from uncloak.tasks.registry.versions import Registry
from uncloak.warehouse.inputs.examples import read_extra_texts

CPU = Hardware.choose("cpu", "fp32")
GAZETTEER = "term\tkind\tgroups\tuse\teveryday\tspelling_of\tdefinition\ngrob\tinsult\t\tnoun\t0\t\ta fool\n"


def test_a_new_language_is_routed_trained_on_and_scored(backbone, settings, tmp_path, monkeypatch):
    (folder := tmp_path / "toy").mkdir()
    (folder / "gazetteer.tsv").write_text(GAZETTEER)
    toy = Language(
        "toy",
        folder,
        evidence=lambda text: Evidence.PLAIN if "zup" in text.split() else Evidence.NONE,
        disguises={"backwards": DisguiseKind(lambda word, *_: word[::-1], 5)},
        spellings=lambda term: [(term[::-1], "backwards")],
    )
    monkeypatch.setitem(LANGUAGES, "toy", toy)
    assert detect_language("zup mi lo") == detect_language("grob!") == route("zup mi", "en") == "toy"

    posts = [f"zup {' '.join(words)}" for words in product(("mi", "lo", "ka", "te", "grob"), repeat=3)]
    pl.DataFrame({"text": posts, "label": [int("grob" in post) for post in posts]}).write_csv(tmp_path / "toy.csv")
    (tmp_path / "terms.csv").write_text("term\ngrob\n")
    overrides = ["lang=toy", "epochs=8", "fast.epochs=0", "disguise.copies=1", "disguise.share=0.1"]
    asked = request("zh-hate", backbone["bert"], *overrides, f'lexicon.files=["{tmp_path / "terms.csv"}"]')
    job = make_job(replace(asked, data=str(tmp_path / "toy.csv"), name="toy-hate"), settings, tmp_path / "job")
    assert "backwards" in {extra.kind for extra in read_extra_texts(job.variants)}
    bundle = train(job, tmp_path / "bundle", CPU)

    verdicts = Predictor(bundle.folder, CPU).verdicts(["zup ka grob", "zup ka lo", "zup borg"]).to_pydict()
    assert verdicts["flagged"][:2] == [True, False]
    assert [(hit["term"], hit["disguise"]) for hit in verdicts["lexicon_hits"][2]] == [("grob", "backwards")]

    with bundle.derive(tmp_path / "second") as second:
        (second.folder / "note").write_text("another version")
    for each in (bundle.folder, tmp_path / "second"):
        with tracking.tracked_run(Registry(settings), "toy-hate"):
            decision = register_bundle.fn(each, "toy-hate", settings).decision
    assert "identity mentions were not checked: no identity_probes.toml for toy" in decision.reason
    (folder / "identity_probes.toml").write_text('templates = ["zup {} lo"]\nidentities = ["mi"]')
    assert [probe.text for probe in promotion.identity_probes(["toy"])] == ["Zup mi lo"]
