"""The int8 kernels against PyTorch. Only oneDNN's products need a CPU with VNNI."""

from copy import deepcopy

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from transformers import BertConfig, BertModel

from uncloak.models.batching import Batch
from uncloak.models.encoder import Encoder
from uncloak.models.hardware import Hardware
from uncloak.models.int8 import kernels
from uncloak.models.int8.attention import attend
from uncloak.models.student import StudentEncoder
from uncloak.warehouse.windows import Window

needs_vnni = pytest.mark.skipif(Hardware.choose("cpu").precision != "int8", reason="needs AVX-512 VNNI")
lengths = st.lists(st.integers(1, 70), min_size=1, max_size=5)


def raw(tokens, width, spread):
    """A product, and what it stands for."""
    torch.manual_seed(tokens)
    sums, steps, bias = torch.randn(tokens, width).bfloat16(), spread * torch.rand(tokens), torch.randn(width)
    return kernels.Raw(sums.view(torch.uint16).numpy(), steps.numpy(), bias.numpy()), sums * steps[:, None] + bias


def unsmoothed(width):
    return kernels.Smoothing(np.ones(width, np.float32), np.zeros(width, np.float32))


def batch_of(sizes):
    rows = [np.random.default_rng(size).integers(90, size=size, dtype=np.int32) for size in sizes]
    return Batch([Window(ids, ids, ids) for ids in rows], {}, torch.device("cpu"))


@given(lengths, st.sampled_from([32, 64, 96]), st.sampled_from([0.1, 5.0]), st.booleans())
def test_attention_sees_only_its_window_even_when_scores_are_huge(sizes, size, spread, first_only):
    product, exact = raw(sum(sizes), 3 * 2 * size, spread)
    edges = np.cumsum([0, *sizes], dtype=np.int32)
    levels, steps = map(torch.from_numpy, attend(product, edges, size, first_only, unsmoothed(2 * size)))
    found = (levels.float() - kernels.SIGNED_ZERO) * steps[:, None]
    for ours, step, window in zip(found.split(sizes), steps.split(sizes), exact.split(sizes), strict=True):
        q, k, v = window.view(-1, 3, 2, size).permute(1, 2, 0, 3)
        expected = nn.functional.scaled_dot_product_attention(q, k, v, scale=1).transpose(0, 1).flatten(1)
        rows = slice(1 if first_only else None)
        assert ((ours - expected).abs() <= 0.51 * step[:, None] + 2e-3)[rows].all()


@given(st.integers(1, 9), st.integers(1, 200), st.sampled_from([0.0, 1.0, 1000.0]))
def test_levels_are_within_half_a_step_and_never_wrap(tokens, width, spread):
    product, exact = raw(tokens, width, spread)
    plain = kernels.quantize(exact.numpy(), unsmoothed(width))
    for (levels, steps), zero, expected in (
        (plain, kernels.SIGNED_ZERO, exact),
        (kernels.quantize_gelu(product), kernels.GELU_ZERO, nn.functional.gelu(exact)),
    ):
        error = (levels.astype(float) - zero) * steps[:, None] - expected.numpy()
        assert (np.abs(error) <= 0.51 * steps[:, None] + 6e-4).all()


def encoder(name):
    torch.manual_seed(0)
    if name == "student":
        return StudentEncoder(nn.Embedding(90, 48).requires_grad_(False))
    size = {"hidden_size": 48, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 96}
    return Encoder(BertModel(BertConfig(vocab_size=90, hidden_act=name, initializer_range=0.1, **size)))


@needs_vnni
@pytest.mark.parametrize("name", ["gelu", "relu", "student"])
def test_an_int8_encoder_follows_the_float_one_whatever_its_batch(name):
    exact = encoder(name).requires_grad_(False).eval()
    (narrow := deepcopy(exact)).narrow("int8")

    @settings(max_examples=15)
    @given(lengths, st.booleans())
    def check(sizes, first_only):
        found = narrow(batch_of(sizes), None, first_only)
        torch.testing.assert_close(found, exact(batch_of(sizes), None, first_only), atol=0.15, rtol=0)
        alone = narrow(batch_of(sizes[-1:]), None, first_only)[0]
        torch.testing.assert_close(found[-1, : len(alone)], alone, atol=1e-5, rtol=0)

    check()


@pytest.mark.parametrize(("bf16", "floats"), [(True, "bf16"), (False, "fp32")])
def test_vnni_is_enough_for_int8(monkeypatch, bf16, floats):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_vnni": True, "avx512_bf16": bf16})
    hardware = Hardware.choose("cpu")
    assert (hardware.precision, hardware.for_training().precision) == ("int8", floats)
    with hardware.autocast():
        assert torch.is_autocast_enabled("cpu") == bf16
