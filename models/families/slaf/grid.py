"""Quadruples as a grid of token pairs, and back (SLAF, section 3.1).

A grid is [CHANNELS, L, L]. TARGET and ARGUMENT mark a span at (first token, last token). The other channels describe a
pair: TAILS at (target's last, argument's last), the rest at (target's first, argument's first). An absent target is
the window's first token.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from uncloak.warehouse.inputs.windows import Window
from uncloak.warehouse.records import GROUPS, Array, Quad, Span

TARGET, ARGUMENT, HEADS, TAILS, HATEFUL, FIRST_GROUP = range(6)
CHANNELS = FIRST_GROUP + len(GROUPS)

BEAM = 12
FLOOR = 0.02
CERTAIN = 0.95

TokenSpan = tuple[int, int]


class Candidate(NamedTuple):
    """A quadruple in one window, by the first and last tokens of its two spans."""

    score: float
    target: TokenSpan
    argument: TokenSpan
    groups: tuple[str, ...]


def encode(window: Window, quads: Iterable[Quad]) -> list[Candidate]:
    """The quadruples that this window can express exactly."""
    encoded = []
    for quad in quads:
        target = _tokens(window, quad.target) if quad.target else (0, 0)
        argument = _tokens(window, quad.argument)
        if target and argument and quad.hateful == bool(quad.groups) and set(quad.groups) <= set(GROUPS):
            encoded.append(Candidate(1.0, target, argument, quad.groups))
    return encoded


def _tokens(window: Window, span: Span) -> TokenSpan | None:
    (first,) = np.nonzero((window.starts == span.start) & window.visible)
    (last,) = np.nonzero((window.ends == span.end) & window.visible)
    return (int(first[0]), int(last[-1])) if len(first) and len(last) else None


def to_grid(quads: Iterable[Candidate], length: int) -> Array:
    """The grid that marks these quadruples.

    Two pairs that begin on the same tokens share their labels' cell, so the later is left out if they differ.
    """
    grid = np.zeros((CHANNELS, length, length), np.float32)
    for _, target, argument, groups in quads:
        labels = [bool(groups), *(group in groups for group in GROUPS)]
        cell = grid[:, target[0], argument[0]]
        if not cell[HEADS] or cell[HATEFUL:].tolist() == labels:
            cell[HATEFUL:] = labels
            cell[HEADS] = 1
            grid[TAILS, target[1], argument[1]] = 1
            grid[TARGET, target[0], target[1]] = 1
            grid[ARGUMENT, argument[0], argument[1]] = 1
    return grid


def candidates(grid: Array, window: Window) -> list[Candidate]:
    """The likely quadruples in a grid of probabilities, scored by the geometric mean of their five decisions."""
    spans = np.triu(np.outer(window.visible, window.visible))
    argument_first, argument_last, argument_p = _best(grid[ARGUMENT] * spans)
    spans[0, 0] = True
    target_first, target_last, target_p = _best(grid[TARGET] * spans)
    heads = grid[:, target_first[:, None], argument_first]  # [CHANNELS, targets, arguments]
    hateful, groups = heads[HATEFUL], heads[FIRST_GROUP:]
    chosen = (groups > 0.5) | (np.arange(len(GROUPS))[:, None, None] == groups.argmax(0))
    chosen &= hateful > 0.5
    label_p = np.where(hateful > 0.5, hateful * np.where(chosen, groups, 1 - groups).prod(0), 1 - hateful)
    links = heads[HEADS] * grid[TAILS, target_last[:, None], argument_last]
    scores = (target_p[:, None] * argument_p * links * label_p) ** 0.2
    targets = list(zip(target_first.tolist(), target_last.tolist(), strict=True))
    arguments = list(zip(argument_first.tolist(), argument_last.tolist(), strict=True))
    likely = scores >= FLOOR
    return [
        Candidate(score, targets[t], arguments[a], tuple(compress(GROUPS, on)))
        for score, (t, a), on in zip(
            scores[likely].tolist(), np.argwhere(likely).tolist(), chosen[:, likely].T.tolist(), strict=True
        )
    ]


def _best(probabilities: Array) -> tuple[Array, Array, Array]:
    flat = probabilities.ravel()
    top = np.argpartition(-flat, min(BEAM, len(flat) - 1))[:BEAM]
    first, last = np.divmod(top, len(probabilities))
    return first, last, flat[top]


def select(
    text: str, windows: Sequence[Window], found: Sequence[Sequence[Candidate]], threshold: float
) -> tuple[Quad, ...]:
    """The best quadruples of a post. One that overlaps a better one's argument is dropped, unless it is certain."""
    kept: list[Quad] = []
    for quad in sorted(_quads(text, windows, found, threshold), key=lambda quad: -(quad.score or 0)):
        rivals = [q for q in kept if q.argument.start < quad.argument.end and quad.argument.start < q.argument.end]
        repeated = any((q.target, q.argument) == (quad.target, quad.argument) for q in rivals)
        if not rivals or ((quad.score or 0) >= CERTAIN and not repeated):
            kept.append(quad)
    return tuple(sorted(kept, key=lambda quad: quad.argument.start))


def _quads(
    text: str, windows: Sequence[Window], found: Sequence[Sequence[Candidate]], threshold: float
) -> Iterator[Quad]:
    for window, in_window in zip(windows, found, strict=True):
        for score, target, argument, groups in in_window:
            if score >= threshold:
                who, what = (Span.of(text, int(window.starts[a]), int(window.ends[b])) for a, b in (target, argument))
                yield Quad(who if target[0] else None, what, groups, bool(groups), score)
