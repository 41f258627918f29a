"""All that an int8 layer does between its matrix products, compiled by Numba so that each token's row is read once.

Arrays are float32 unless named `levels`, and a row is a token. A `Raw` product is finished by the kernel that reads it.
"""

from typing import NamedTuple

import numba
import numpy as np
from numpy import float32 as f32

from uncloak.warehouse.windows import Array

SIGNED_ZERO, GELU_ZERO = 128, 16
"""The level that stands for zero. GELU stays above -0.17, so its output needs few levels below."""

kernel = numba.njit(
    cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz", "arcp", "nnan", "ninf"}
)


class Quantized(NamedTuple):
    levels: Array
    steps: Array


class Raw(NamedTuple):
    """Stands for `sums` * `steps`[:, None] + `bias`."""

    sums: Array
    steps: Array
    bias: Array


@kernel
def exp(x: f32) -> f32:
    """Within 0.002% from -10 to 10, and near enough to zero below. The library's would not be vectorised."""
    x = max(x, f32(-20)) * f32(1 / 32)
    y = f32(1) + x * (f32(1) + x * (f32(1 / 2) + x * (f32(1 / 6) + x * (f32(1 / 24) + x * f32(1 / 120)))))
    for _ in range(5):
        y *= y
    return y


@kernel
def _largest(row: Array) -> f32:
    """The largest magnitude. Magnitudes sort as their bits do, and a search among integers is vectorised."""
    most = np.int32(0)
    for column in range(len(row)):
        most = max(most, np.int32(f32(row[column]).view(np.int32) & 0x7FFFFFFF))
    return np.int32(most).view(f32)


@kernel
def _round(row: Array, step: f32, zero: int, levels: Array) -> None:
    scale, offset = f32(1) / step, f32(zero + 0.5)
    for column in range(len(row)):
        levels[column] = np.int32(row[column] * scale + offset)


@kernel
def quantize(input: Array, shrink: Array, centre: Array) -> Quantized:
    levels, steps, row = np.empty(input.shape, np.uint8), np.empty(len(input), f32), np.empty_like(centre)
    for token in range(len(input)):
        for column in range(len(row)):
            row[column] = input[token, column] * shrink[column] + centre[column]
        steps[token] = max(_largest(row), f32(1e-6)) / f32(255 - SIGNED_ZERO)
        _round(row, steps[token], SIGNED_ZERO, levels[token])
    return Quantized(levels, steps)


@kernel
def quantize_gelu(input: Raw) -> Quantized:
    sums, steps, bias = input
    output, row = Quantized(np.empty(sums.shape, np.uint8), np.empty_like(steps)), np.empty_like(bias)
    for token, step in enumerate(steps):
        for column in range(len(row)):
            x = sums[token, column] * step + bias[column]
            near = min(max(x, f32(-5)), f32(5))
            row[column] = x / (f32(1) + exp(near * (f32(-1.5976) - f32(0.070566) * near * near)))
        output.steps[token] = max(_largest(row) / f32(255 - GELU_ZERO), f32(0.171 / GELU_ZERO))
        _round(row, output.steps[token], GELU_ZERO, output.levels[token])
    return output


@kernel
def add_and_norm(input: Raw, residual: Array, gain: Array, shift: Array, epsilon: float) -> Array:
    """Overwrites `input`."""
    sums, steps, bias = input
    for token, step in enumerate(steps):
        row, total, squares = sums[token], f32(0), f32(0)
        for column in range(len(row)):
            row[column] = row[column] * step + bias[column] + residual[token, column]
            total += row[column]
        mean = total / f32(len(row))
        for column in range(len(row)):
            squares += (row[column] - mean) * (row[column] - mean)
        scale = f32((squares / len(row) + epsilon) ** -0.5)
        for column in range(len(row)):
            row[column] = (row[column] - mean) * scale * gain[column] + shift[column]
    return sums
