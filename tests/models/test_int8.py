"""The int8 kernels against PyTorch."""

from concurrent.futures import ProcessPoolExecutor
from copy import deepcopy
from multiprocessing import get_context

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from transformers import BertConfig, BertModel

from uncloak.models.encoders.backbone import Encoder
from uncloak.models.encoders.batch import Batch
from uncloak.models.encoders.int8 import kernels, linear
from uncloak.models.encoders.int8.attention import attend
from uncloak.models.encoders.student import StudentEncoder
from uncloak.models.hardware import Hardware, has_vnni
from uncloak.warehouse.inputs.windows import Window

needs_int8 = pytest.mark.skipif(Hardware.choose("cpu").precision != "int8", reason="needs AVX2")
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


@needs_int8
@pytest.mark.parametrize(("name", "other_cpu"), [("gelu", False), ("gelu", True), ("relu", False), ("student", False)])
def test_an_int8_encoder_follows_the_float_one_whatever_its_batch(name, other_cpu, monkeypatch):
    monkeypatch.setattr(linear, "has_vnni", lambda: has_vnni() != other_cpu)  # oneDNN can emulate either.
    exact = encoder(name).requires_grad_(False).eval()
    (quantized := deepcopy(exact)).quantize("int8")

    @settings(max_examples=15)
    @given(lengths, st.booleans())
    def check(sizes, first_only):
        found = quantized(batch_of(sizes), None, first_only)
        torch.testing.assert_close(found, exact(batch_of(sizes), None, first_only), atol=0.15, rtol=0)
        alone = quantized(batch_of(sizes[-1:]), None, first_only)[0]
        torch.testing.assert_close(found[-1, : len(alone)], alone, atol=1e-5, rtol=0)

    check()


def sums_of_top_levels(weight):
    linear.has_vnni = lambda: False
    top = kernels.Quantized(np.full((40, weight.shape[1]), 255, np.uint8), np.ones(40, np.float32))
    return linear.Product(torch.from_numpy(weight), torch.zeros(len(weight)), 0)(top).sums


@needs_int8
def test_the_largest_products_do_not_saturate_without_vnni(monkeypatch):
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")  # Read once per process.
    weight = np.array([[1, 1, 1, 1], [-1, -1, -1, -1], [0, 1, 1, 0], [1, 0.5, 0, 0]], np.float32)
    weight = np.tile(weight, (12, 200))
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        sums = pool.submit(sums_of_top_levels, weight).result()
    np.testing.assert_allclose(sums, np.tile(255 * weight.sum(1), (40, 1)), rtol=0.01)


@pytest.mark.parametrize(
    ("units", "scoring", "training"),
    [("avx2 avx512_bf16", "int8", "bf16"), ("avx2", "int8", "fp32"), ("neon", "fp32", "fp32")],
)
def test_the_precision_follows_the_cpu(monkeypatch, units, scoring, training):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: dict.fromkeys(units.split(), True))
    hardware = Hardware.choose("cpu")
    assert (hardware.precision, hardware.for_training().precision) == (scoring, training)
    with hardware.autocast():
        assert torch.is_autocast_enabled("cpu") == (training == "bf16")
