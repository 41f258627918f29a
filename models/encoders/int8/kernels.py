"""All that an int8 layer does between its matrix products, compiled by Numba so that each token's row is read once.

Arrays are float32 unless named `levels`, and a row is a token. A `Raw` product is finished by the kernel that reads it.
"""

from typing import NamedTuple

import numba
import numpy as np
from numpy import float32 as f32

from uncloak.warehouse.records import Array

SIGNED_ZERO, GELU_ZERO = 128, 16
"""The level that stands for zero. GELU stays above -0.17, so its output needs few levels below."""

kernel = numba.njit(
    cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz", "arcp", "nnan", "ninf"}
)


class Quantized(NamedTuple):
    """Rows as uint8 levels, and the size of one level in each row."""

    levels: Array
    steps: Array


class Smoothing(NamedTuple):
    """The factor and the offset that bring each column to a like range before it is quantized."""

    shrink: Array
    centre: Array


class Raw(NamedTuple):
    """An unfinished product: `sums` * `steps`[:, None] + `bias`. `sums` is float32, or the bits of bf16 numbers."""

    sums: Array
    steps: Array
    bias: Array


@kernel
def widen(number: f32 | np.uint16) -> f32:
    """An item of `Raw.sums` as float32. Numba compiles one of the two branches for each type."""
    if isinstance(number, f32):  # type: ignore[misc]  # A class, which NumPy's stubs declare as a generic alias.
        return number
    return np.uint32(np.uint32(number) << np.uint32(16)).view(f32)


@kernel
def gelu(x: f32) -> f32:
    """GELU to within 0.0006, a twentieth of the finest step. The library's error function would not be vectorised."""
    near = min(max(x, f32(-3.75)), f32(3.75))
    square, series = near * near, f32(-4.6688331e-7)
    for coefficient in (2.6011388e-5, -6.0525396e-4, 7.7723053e-3, -6.2384035e-2, 0.39630361):
        series = series * square + f32(coefficient)
    return x * (near * series + f32(0.5))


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
def quantize_row(row: Array, output: Quantized, token: int) -> None:
    """Quantize `row` into the place of `token` in `output`."""
    output.steps[token] = max(_largest(row), f32(1e-6)) / f32(255 - SIGNED_ZERO)
    _round(row, output.steps[token], SIGNED_ZERO, output.levels[token])


@kernel
def smooth_row(row: Array, smoothing: Smoothing, output: Array) -> None:
    """Smooth `row` into `output`."""
    for column in range(len(row)):
        output[column] = row[column] * smoothing.shrink[column] + smoothing.centre[column]


@kernel
def quantize(input: Array, smoothing: Smoothing) -> Quantized:
    """The rows of `input`, smoothed and quantized."""
    output, row = Quantized(np.empty(input.shape, np.uint8), np.empty(len(input), f32)), np.empty(input.shape[1], f32)
    for token in range(len(input)):
        smooth_row(input[token], smoothing, row)
        quantize_row(row, output, token)
    return output


@kernel
def quantize_gelu(input: Raw) -> Quantized:
    """The GELU of a product, quantized."""
    sums, steps, bias = input
    output, row = Quantized(np.empty(sums.shape, np.uint8), np.empty_like(steps)), np.empty_like(bias)
    for token, step in enumerate(steps):
        for column in range(len(row)):
            row[column] = gelu(widen(sums[token, column]) * step + bias[column])
        output.steps[token] = max(_largest(row) / f32(255 - GELU_ZERO), f32(0.171 / GELU_ZERO))
        _round(row, output.steps[token], GELU_ZERO, output.levels[token])
    return output


@kernel
def norm_row(row: Array, gain: Array, shift: Array, epsilon: float, output: Array) -> None:
    """Write the layer norm of `row` into `output`."""
    total, squares = f32(0), f32(0)
    for column in range(len(row)):
        total += row[column]
    mean = total / f32(len(row))
    for column in range(len(row)):
        squares += (row[column] - mean) * (row[column] - mean)
    scale = f32(1) / np.sqrt(squares / f32(len(row)) + f32(epsilon))
    for column in range(len(row)):
        output[column] = (row[column] - mean) * scale * gain[column] + shift[column]


@kernel
def norm(input: Array, gain: Array, shift: Array, epsilon: float) -> Array:
    """The layer norm of each row."""
    output = np.empty_like(input)
    for token in range(len(input)):
        norm_row(input[token], gain, shift, epsilon, output[token])
    return output


@kernel
def add_and_norm(input: Raw, state: Array, gain: Array, shift: Array, epsilon: float) -> None:
    """Add a product to `state` and apply a layer norm, in place."""
    (sums, steps, bias), row = input, np.empty_like(gain)
    for token, step in enumerate(steps):
        for column in range(len(row)):
            row[column] = widen(sums[token, column]) * step + bias[column] + state[token, column]
        norm_row(row, gain, shift, epsilon, state[token])
