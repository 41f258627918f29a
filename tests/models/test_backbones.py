"""Backbones whose architecture runs through stock transformers, and models that cannot be backbones."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import torch
import transformers
from typer.testing import CliRunner

from support import backbones
from support.jobs import QUICK
from uncloak.flows.cli import app
from uncloak.flows.commands.demo import SAMPLE
from uncloak.models.bundle import Bundle
from uncloak.models.encoders.backbone import Encoder, fit_to_backbone
from uncloak.models.encoders.batch import Batch
from uncloak.models.families.registry import FAMILIES
from uncloak.models.hardware import Hardware
from uncloak.models.metrics.measures import measure
from uncloak.models.recipes.load import load_recipe
from uncloak.tasks.registry.versions import Registry
from uncloak.warehouse.datasets.own_file import read_labelled
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.inputs.windows import Window
from uncloak.warehouse.records import Annotation, Span

CPU = torch.device("cpu")
ROWS = [np.random.default_rng(length).integers(5, 90, length, np.int32) for length in (2, 7, 40, 3)]


def batch():
    return Batch([Window(ids, ids, ids) for ids in ROWS], {}, CPU)


def recipe_for(folder):
    return load_recipe("vi-spans", [f"backbone={folder}"])


def fnet(folder):
    """It takes no attention mask, so padding would change its results."""
    transformers.FNetModel(transformers.FNetConfig(vocab_size=90, **backbones.SIZE)).save_pretrained(folder)


@pytest.fixture(scope="module")
def stock(tmp_path_factory):
    folders = {}
    for build in (backbones.modernbert, backbones.deberta, fnet):
        torch.manual_seed(0)
        build(folder := tmp_path_factory.mktemp(build.__name__))
        folders[build.__name__] = folder
    return folders


@pytest.mark.parametrize("name", ["modernbert", "deberta", "fnet"])
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("bf16", 0.1), ("int8", 0.1)])
def test_a_saved_encoder_equals_the_published_model_on_each_window(stock, name, precision, tolerance, tmp_path):
    recipe, hardware = recipe_for(stock[name]), Hardware(CPU, precision)
    Bundle(tmp_path).save_model(FAMILIES[recipe.family](recipe, Encoder.pretrained(recipe)))
    encoder = Bundle(tmp_path).scorer(hardware).model.encoder
    with hardware.autocast():
        hidden, first = encoder(batch()), encoder(batch(), first_only=True)
    published = transformers.AutoModel.from_pretrained(stock[name])
    for ours, ids in zip(hidden, ROWS, strict=True):
        expected = published(torch.tensor(ids[None]).long()).last_hidden_state[0]
        torch.testing.assert_close(ours[: len(ids)], expected, atol=tolerance, rtol=0)
        assert not ours[len(ids) :].any()
    assert torch.equal(first, hidden[:, :1])


@pytest.mark.parametrize("name", ["modernbert", "deberta"])
def test_channels_and_the_recipes_dropout_reach_a_stock_backbone(stock, name):
    recipe = recipe_for(stock[name])
    for dropout in (0.0, 0.3):
        train = replace(recipe.train, dropout=dropout, attention_dropout=0.0)
        encoder = Encoder.pretrained(replace(recipe, train=train)).train()
        assert torch.equal(encoder(batch()), encoder(batch())) == (not dropout)
    channels = torch.zeros(sum(map(len, ROWS)), encoder.words.embedding_dim, requires_grad=True)
    encoder(batch(), channels)[..., 0].sum().backward()
    assert channels.grad.any(1).all()


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"model_type": "gpt2"}, "a decoder-only model"),
        ({"model_type": "bert", "is_decoder": True}, "a decoder-only model"),
        ({"model_type": "t5"}, "an encoder-decoder model"),
        ({"model_type": "vit"}, "not a model of text"),
        ({"model_type": "homemade", "auto_map": {"AutoConfig": "homemade.Config"}}, "which uncloak never runs"),
    ],
)
def test_a_model_that_is_no_text_encoder_is_refused_before_its_weights_are_read(config, message, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(UncloakError, match=f"cannot be a backbone: .*{message}"):
        fit_to_backbone(recipe_for(tmp_path))


def test_an_encoder_that_turns_out_to_read_only_leftwards_is_refused(tmp_path):
    config = transformers.XLMConfig(vocab_size=90, emb_dim=16, n_layers=1, n_heads=2, causal=True)
    transformers.XLMModel(config).save_pretrained(tmp_path)
    with pytest.raises(UncloakError, match="first token does not see the rest"):
        Encoder.pretrained(recipe_for(tmp_path))


@pytest.mark.usefixtures("prefect")
@pytest.mark.parametrize("name", ["modernbert", "deberta"])
def test_a_stock_backbone_trains_registers_and_scores(stock, name, settings, tmp_path, monkeypatch):
    def uncloak(*arguments):
        assert CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).exit_code == 0

    overrides = [*QUICK, "epochs=16", "train.batch_size=8", "disguise.copies=0", "train.adversarial=0.1"]
    overrides += ["fast.fewest_validation_posts=1", "fast.epochs=1", "fast.blend=0"]
    options = [f"--set={override}" for override in overrides]
    uncloak("train", "vi-spans", "--data", SAMPLE / "vi.jsonl", "--backbone", stock[name], *options)
    client = Registry(settings).client
    run = client.get_run(client.get_model_version_by_alias("vi-spans", "champion").run_id)
    assert any("clean_decided" in metric for metric in run.data.metrics)  # A student was trained and measured.

    posts = read_labelled(SAMPLE / "vi.jsonl", "spans")
    pl.DataFrame({"id": range(len(posts)), "text": [post.text for post in posts]}).write_csv(tmp_path / "crawl.csv")
    monkeypatch.setenv("UNCLOAK_FAST_TIER", "0")
    hidden = stock[name].rename(tmp_path / "hidden")  # The bundle must hold all that it needs.
    try:
        uncloak("score", tmp_path / "crawl.csv", "--lang", "vi", "--out", tmp_path / "out.parquet")
    finally:
        hidden.rename(stock[name])
    rows = pl.read_parquet(tmp_path / "out.parquet").sort(pl.col("post_id").cast(int)).rows(named=True)
    found = [Annotation(row["score"], tuple(Span(**span) for span in row["spans"])) for row in rows]
    figures = measure("spans", posts, found, 0.5)
    assert figures["post_auc"] > 75 and figures["syllable_macro_f1"] > 75  # Chance is 50.
