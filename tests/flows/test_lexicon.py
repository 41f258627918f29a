"""The whole loop, against real Prefect, MLflow and Parquet."""

from dataclasses import replace

import polars as pl
import pytest
from typer.testing import CliRunner

from support.jobs import make_job, request
from support.terms import filled
from uncloak import check
from uncloak.features.lang.languages import language
from uncloak.flows.cli import app
from uncloak.flows.commands import lexicon as commands
from uncloak.flows.lexicon import apply_lexicon, refresh_lexicon
from uncloak.flows.score import score_posts
from uncloak.flows.train import register_model, train_model
from uncloak.models.bundle import Bundle
from uncloak.models.hardware import Hardware
from uncloak.models.training.job_to_bundle import train
from uncloak.tasks.registry.versions import Registry
from uncloak.tasks.versions.evaluate import evaluate
from uncloak.warehouse.current import current_verdicts
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.home import Home
from uncloak.warehouse.inputs.examples import read_lexicon
from uncloak.warehouse.review.export_sheet import Quotas, export_sheet
from uncloak.warehouse.review.term_proposals import pending_proposals


def uncloak(*arguments):
    return CliRunner().invoke(app, ["lexicon", *map(str, arguments)], catch_exceptions=False).output


def queue(warehouse, sheet):
    export_sheet(warehouse, sheet, Quotas(flagged=100, unsure=0, random=0))
    return set(pl.read_csv(sheet)["text"])


def test_an_accepted_term_reaches_moderators_without_training(
    prefect, backbone, settings, warehouse, tmp_path, monkeypatch
):
    monkeypatch.setattr(commands, "start", lambda: settings)
    training = request("zh-hate", backbone["bert"], "epochs=12")
    train_model(**vars(training))
    hateful, harmless = (pl.read_ndjson(training.data).filter(label=label)["text"] for label in (1, 0))
    with_slang = [f"{text}，蛙呆" for text in (*hateful, *harmless[:4])]
    pl.DataFrame({"text": [*with_slang, *harmless], "lang": "zh"}).write_csv(crawl := tmp_path / "crawl.csv")
    score_posts([str(crawl)])
    assert not set(with_slang) <= queue(warehouse, tmp_path / "before.csv")

    (before,) = refresh_lexicon()
    assert "蛙呆" in pending_proposals(warehouse)["term"]
    assert apply_lexicon() == []
    uncloak("import", filled(warehouse, tmp_path / "terms.xlsx", 蛙呆={"decision": "accept", "categories": "Region"}))

    registry = Registry(settings)
    champion = registry.resolve("zh-hate")
    old, new = (Bundle(registry.bundle_folder(v)).manifest for v in (registry.resolve("zh-hate/1"), champion))
    assert champion.number == 2 and apply_lexicon() == []
    assert [name for name in new.files if new.files[name] != old.files[name]] == ["featurizer/lexicon.parquet"]
    logged = registry.client.get_run(registry.client.get_model_version("zh-hate", "2").run_id).data.metrics
    assert logged["test_post_macro_f1"] == evaluate("zh-hate", None, None, settings)["post_macro_f1"]

    score_posts([str(crawl)])
    hits = current_verdicts(warehouse).filter(pl.col("text").str.contains("蛙呆")).collect()["lexicon_hits"].to_list()
    assert {tuple((hit["term"], *hit["categories"]) for hit in post) for post in hits} == {(("蛙呆", "Region"),)}
    assert set(with_slang) <= queue(warehouse, tmp_path / "after.csv")

    (after,) = refresh_lexicon(**{key: vars(training)[key] for key in ("recipe", "data", "overrides")})
    assert "蛙呆" in {entry.term for entry in read_lexicon(after)}  # A retraining keeps it.
    for sides in ((), ("zh-hate/1", "zh-hate@champion"), (before, after)):
        assert uncloak("diff", *sides).endswith("1 added, 0 removed, 0 changed\n+ 蛙呆  (phrase, Region)\n")
    assert "1 zh phrases" in uncloak("list")
    with pytest.raises(UncloakError, match="not a lexicon"):
        uncloak("diff", before, next(warehouse.root.glob("posts/*.parquet")))


def test_a_champion_from_another_home_takes_a_term_that_always_flags(
    prefect, backbone, settings, warehouse, tmp_path, monkeypatch
):
    monkeypatch.setattr(commands, "start", lambda: settings)
    harmless = language("zh").identity_probes[::10]
    rows = [(text, 0) for text in harmless] + [(f"{text[:-1]}废物废物", 1) for text in harmless]
    pl.DataFrame(rows, ["text", "label"], orient="row").write_csv(data := tmp_path / "theirs.csv")
    asked = replace(request("zh-hate-paper", backbone["bert"], "epochs=6"), data=str(data), name="zh-hate")
    job = make_job(asked, replace(settings, home=Home(tmp_path / "theirs")), tmp_path / "job")
    register_model(train(job, tmp_path / "bundle", Hardware.choose("cpu", "fp32")).folder)
    data.unlink()
    assert refresh_lexicon() == []

    (terms := tmp_path / "terms.csv").write_text("term,lang,decision\n蛙呆,zh,always flag\n", "utf-8")
    posts = [f"{harmless[0]}蛙呆", harmless[0]]
    assert [row["flagged"] for row in check(posts)] == [False, False]
    uncloak("import", terms)
    assert [(row["model_version"], row["flagged"], row["kind"]) for row in check(posts)] == [
        (2, True, "insult"),
        (2, False, None),
    ]
