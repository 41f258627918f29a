import numpy as np
import pytest
import torch
from transformers import AutoModel

from uncloak.models.encoders.backbone import Dropout, Encoder
from uncloak.models.encoders.batch import Batch, scoring_batches, training_batches
from uncloak.models.recipes.load import load_recipe
from uncloak.warehouse.inputs.windows import Window


@pytest.mark.parametrize("name", ["bert", "distilbert", "xlm_roberta", "phobert"])
@pytest.mark.parametrize("training", [False, True])
def test_packed_batch_equals_the_stock_model_on_each_window(backbone, name, training):
    encoder = Encoder.pretrained(load_recipe("vi-spans", [f"backbone={backbone[name]}"])).eval()
    stock = AutoModel.from_pretrained(backbone[name]).eval()
    chance = np.random.default_rng(0)
    rows = [chance.integers(5, 90, length).astype(np.int32) for length in (2, 7, 7, 40, 3)]
    with torch.set_grad_enabled(training):
        hidden = encoder(Batch([Window(ids, ids, ids) for ids in rows], {}, torch.device("cpu")))
    for ours, ids in zip(hidden, rows, strict=True):
        expected = stock(torch.tensor(ids[None]).long()).last_hidden_state[0]
        torch.testing.assert_close(ours[: len(ids)], expected, atol=1e-4, rtol=1e-4)
        assert not ours[len(ids) :].any()


def test_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    dropped = Dropout(0.1)(torch.ones(333, 301))
    assert (dropped == 0).float().mean().item() == pytest.approx(0.1, abs=0.005)
    assert dropped.mean().item() == pytest.approx(1, abs=0.01)


def test_batches_hold_each_window_once():
    lengths = np.random.default_rng(0).integers(2, 130, 1001).tolist()
    scoring, training = list(scoring_batches(lengths, 512)), training_batches(lengths, 16, "seed")
    for batches in (scoring, training):
        assert sorted(index for batch in batches for index in batch) == list(range(1001))
    assert all(len(batch) * max(lengths[index] for index in batch) <= 512 for batch in scoring)
    assert training == training_batches(lengths, 16, "seed") != training_batches(lengths, 16, "other")
