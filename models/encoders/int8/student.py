"""The student's convolutions in int8, without padding."""

from typing import Any

import numpy as np
import torch
from numpy import float32 as f32
from torch import Tensor, nn

from uncloak.models.encoders.batch import Batch
from uncloak.models.encoders.int8.kernels import (
    SIGNED_ZERO,
    Quantized,
    Raw,
    Smoothing,
    gelu,
    kernel,
    norm,
    norm_row,
    quantize,
    quantize_row,
    widen,
)
from uncloak.models.encoders.int8.linear import Product, norm_weights
from uncloak.warehouse.records import Array


class Int8Convolutions:
    """A trained student's projection and blocks, with their weights in int8."""

    def __init__(self, student: Any) -> None:
        self._first_norm, self._last_norm = norm_weights(student.project[0]), norm_weights(student.norm)
        self._project = _product(student.project[1])
        self._unsmoothed = Smoothing(np.ones(student.width, f32), np.zeros(student.width, f32))
        self._blocks = [
            (norm_weights(block.norm), _product(block.local), _product(block.whole), block.dilation)
            for block in student.blocks
        ]

    def __call__(self, words: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        """As `StudentEncoder.convolve`."""
        edges = np.append(batch.edges.numpy(), len(words) + batch.filler)  # The filler is a last window.
        hidden = _finish(self._project(_norm_and_quantize(words.numpy(), edges[-1], *self._first_norm)))
        for weights, local, whole, dilation in self._blocks:
            normed = norm(hidden, *weights)
            summary = _finish(whole(quantize(_pool(normed, edges)[0], self._unsmoothed)))
            _add_gelu(hidden, local(_neighbours(normed, edges, dilation)), summary, edges)
        hidden = norm(hidden, *self._last_norm)
        pooled = np.concatenate(_pool(hidden, edges), axis=1)
        return torch.from_numpy(hidden[: len(words)]), torch.from_numpy(pooled[:-1])


def _product(linear: nn.Linear) -> Product:
    return Product(linear.weight, torch.zeros(len(linear.weight)) if linear.bias is None else linear.bias, SIGNED_ZERO)


@kernel
def _norm_and_quantize(input: Array, rows: int, gain: Array, shift: Array, epsilon: float) -> Quantized:
    output, row = Quantized(np.zeros((rows, len(gain)), np.uint8), np.zeros(rows, f32)), np.empty_like(gain)
    for token in range(len(input)):
        norm_row(input[token], gain, shift, epsilon, row)
        quantize_row(row, output, token)
    return output


@kernel
def _finish(input: Raw) -> Array:
    output = np.empty(input.sums.shape, f32)
    for token, step in enumerate(input.steps):
        for column in range(len(input.bias)):
            output[token, column] = widen(input.sums[token, column]) * step + input.bias[column]
    return output


@kernel
def _pool(hidden: Array, edges: Array) -> tuple[Array, Array]:
    """Each window's strongest value, or zero, and its mean."""
    strongest = np.zeros((len(edges) - 1, hidden.shape[1]), f32)
    mean = np.zeros_like(strongest)
    for window in range(len(strongest)):
        share = f32(1) / f32(max(edges[window + 1] - edges[window], 1))
        for token in range(edges[window], edges[window + 1]):
            for column in range(hidden.shape[1]):
                strongest[window, column] = max(strongest[window, column], hidden[token, column])
                mean[window, column] += hidden[token, column] * share
    return strongest, mean


@kernel
def _neighbours(hidden: Array, edges: Array, dilation: int) -> Quantized:
    """Each token's row between those of its two neighbours, which are zero outside its window."""
    tokens, width = hidden.shape
    output, rows = Quantized(np.empty((tokens, 3 * width), np.uint8), np.empty(tokens, f32)), np.empty((3, width), f32)
    for window in range(len(edges) - 1):
        for token in range(edges[window], edges[window + 1]):
            for place in range(3):
                other = token + (place - 1) * dilation
                inside = edges[window] <= other < edges[window + 1]
                for column in range(width):
                    rows[place, column] = hidden[other, column] if inside else 0
            quantize_row(rows.reshape(-1), output, token)
    return output


@kernel
def _add_gelu(hidden: Array, local: Raw, summary: Array, edges: Array) -> None:
    for window in range(len(edges) - 1):
        for token in range(edges[window], edges[window + 1]):
            step = local.steps[token]
            for column in range(len(local.bias)):
                x = widen(local.sums[token, column]) * step + local.bias[column] + summary[window, column]
                hidden[token, column] += gelu(x)
