"""Self-attention for int8 layers: in float32, one window at a time, so that its work stays in cache."""

import numpy as np
from numpy import float32 as f32

from uncloak.models.encoders.int8.kernels import Quantized, Raw, Smoothing, kernel, quantize_row, smooth_row
from uncloak.models.encoders.int8.simd import LANES, larger, load, multiply_add, spread, store
from uncloak.warehouse.records import Array

ROWS = 4
"""Their sums take eight registers, and AVX2 has sixteen."""


@kernel
def attend(qkv: Raw, edges: Array, size: int, first_only: bool, smoothing: Smoothing) -> Quantized:
    """[T, 3 * heads * `size`] to [T, heads * `size`]. With `first_only`, only each window's first row is filled.

    `size` is a multiple of LANES, and the queries are already scaled.
    """
    width, room = len(qkv.bias) // 3, np.diff(edges).max() + LANES
    output = Quantized(np.zeros((len(qkv.sums), width), np.uint8), np.zeros(len(qkv.sums), f32))
    parts, context = _aligned(3 * width // size * room, size).reshape(3, -1, room, size), _aligned(room, width)
    asked, weights, mixed = _aligned(size, LANES), _aligned(room, LANES), _aligned(LANES, size)
    totals, smoothed = _aligned(1, LANES), np.empty(width, f32)
    for window in range(len(edges) - 1):
        start, length = edges[window], edges[window + 1] - edges[window]
        wanted = 1 if first_only else length
        _split(qkv, start, length, parts.reshape(-1, size), room)
        for head in range(width // size):
            queries, keys, values = parts[0, head], parts[1, head], parts[2, head]
            for first in range(0, wanted, LANES):
                count = min(LANES, wanted - first)
                for query, row in enumerate(queries[first : first + count]):
                    for column in range(size):
                        asked[column, query] = row[column]
                _multiply(keys, asked, weights, length, size)
                _exponentiate(weights, length, totals)
                _multiply(weights.T, values, mixed, count, length)
                for query in range(count):
                    share = spread(f32(1) / totals[0, query])
                    for column in range(0, size, LANES):
                        lanes = multiply_add(load(mixed, query, column), share, spread(0))
                        store(lanes, context, first + query, head * size + column)
        for token in range(wanted):
            smooth_row(context[token], smoothing, smoothed)
            quantize_row(smoothed, output, start + token)
    return output


@kernel
def _aligned(rows: int, columns: int) -> Array:
    """Zeros that start on a cache line."""
    flat = np.zeros(rows * columns + 16, f32)
    first = -np.int64(flat.ctypes.data) % 64 // 4
    return flat[first : first + rows * columns].reshape(rows, columns)


@kernel
def _split(raw: Raw, start: int, length: int, out: Array, room: int) -> None:
    """Finishes a window's rows, and gives each head's queries, keys and values `room` rows of `out`."""
    bias, size = raw.bias[None], out.shape[1]
    for token in range(length):
        step = spread(raw.steps[start + token])
        for part in range(len(out) // room):
            for column in range(0, size, LANES):
                place = part * size + column
                lanes = multiply_add(load(raw.sums, start + token, place), step, load(bias, 0, place))
                store(lanes, out, part * room + token, column)


@kernel
def _multiply(left: Array, right: Array, out: Array, rows: int, depth: int) -> None:
    """`left[:rows, :depth] @ right[:depth]`, with `rows` rounded up to ROWS."""
    for row in range(0, rows, ROWS):
        for column in range(0, right.shape[1], LANES):
            a = b = c = d = spread(0)
            for inner in range(depth):
                lanes = load(right, inner, column)
                a = multiply_add(spread(left[row, inner]), lanes, a)
                b = multiply_add(spread(left[row + 1, inner]), lanes, b)
                c = multiply_add(spread(left[row + 2, inner]), lanes, c)
                d = multiply_add(spread(left[row + 3, inner]), lanes, d)
            for offset, lanes in enumerate((a, b, c, d)):
                store(lanes, out, row + offset, column)


@kernel
def _exponentiate(scores: Array, length: int, totals: Array) -> None:
    """A softmax down each column of `scores[:length]`, but for the division by its total."""
    most, total, flat = load(scores, 0, 0), spread(0), scores.reshape(-1)
    for key in range(length):
        most = larger(most, load(scores, key, 0))
    for key in range(length):
        store(multiply_add(most, spread(-1), load(scores, key, 0)), scores, key, 0)
    for place in range(length * LANES):
        flat[place] = _exp(flat[place])
    for key in range(length):
        total = multiply_add(load(scores, key, 0), spread(1), total)
    store(total, totals, 0, 0)


@kernel
def _exp(x: f32) -> f32:
    """Within 0.00001 for `x` up to 0. The library's would not be vectorised."""
    x = max(x, f32(-20)) * f32(1 / 16)
    y = f32(1) + x * (f32(1) + x * (f32(1 / 2) + x * (f32(1 / 6) + x * f32(1 / 24))))
    for _ in range(4):
        y *= y
    return y
