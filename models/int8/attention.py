"""Self-attention for int8 layers: in float32, one window and head at a time, with all its work in the first cache."""

import numpy as np
from numpy import float32 as f32

from uncloak.models.int8.kernels import Raw, kernel
from uncloak.models.int8.lanes import LANES, larger, load, multiply_add, spread, store
from uncloak.warehouse.windows import Array

ROWS = 4


@kernel
def attend(qkv: Raw, edges: Array, size: int, first_only: bool) -> Array:
    """[T, 3 * heads * `size`] to [T, heads * `size`]. With `first_only`, only each window's first row is filled.

    `size` is a multiple of LANES, and the queries are already scaled.
    """
    width, room = len(qkv.bias) // 3, np.diff(edges).max() + LANES
    context = np.zeros((len(qkv.sums), width), f32)
    queries, keys, values = np.zeros((room, size), f32), np.zeros((room, size), f32), np.zeros((room, size), f32)
    asked, weights, mixed = np.zeros((size, LANES), f32), np.zeros((room, LANES), f32), np.empty((LANES, size), f32)
    totals = np.empty((1, LANES), f32)
    for window in range(len(edges) - 1):
        start, length = edges[window], edges[window + 1] - edges[window]
        for head in range(0, width, size):
            _finish(qkv, start, length, head, queries)
            _finish(qkv, start, length, head + width, keys)
            _finish(qkv, start, length, head + 2 * width, values)
            for first in range(0, 1 if first_only else length, LANES):
                count = 1 if first_only else min(LANES, length - first)
                for query in range(count):
                    for column in range(size):
                        asked[column, query] = queries[first + query, column]
                _multiply(keys, asked, weights, length, size)
                _exponentiate(weights, length, totals)
                _multiply(weights.T, values, mixed, count, length)
                for query in range(count):
                    share = spread(f32(1) / totals[0, query])
                    for column in range(0, size, LANES):
                        lanes = multiply_add(load(mixed, query, column), share, spread(0))
                        store(lanes, context, start + first + query, head + column)
    return context


@kernel
def _finish(raw: Raw, start: int, length: int, first: int, out: Array) -> None:
    bias = raw.bias[None]
    for token in range(length):
        for column in range(0, out.shape[1], LANES):
            sums = load(raw.sums, start + token, first + column)
            store(
                multiply_add(sums, spread(raw.steps[start + token]), load(bias, 0, first + column)), out, token, column
            )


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
