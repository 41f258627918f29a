from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from uncloak.models.families.slaf import grid as quad_grid
from uncloak.warehouse.inputs.windows import Window
from uncloak.warehouse.records import GROUPS, Quad, Span

TEXT = "甲乙丙丁戊己庚辛壬癸子丑"
WINDOW = Window(np.zeros(14), np.array([0, *range(12), 0]), np.array([0, *range(1, 13), 0]))


@st.composite
def quadruples(draw):
    """Up to three with disjoint arguments; targets may be shared, absent, or inside the argument."""
    cuts = sorted(draw(st.sets(st.integers(0, 12), min_size=2, max_size=4)))
    quads = []
    for start, end in pairwise(cuts):
        first = draw(st.integers(0, 11))
        target = draw(st.none() | st.integers(first + 1, 12).map(lambda last, first=first: Span.of(TEXT, first, last)))
        named = draw(st.sets(st.sampled_from(GROUPS)))
        groups = tuple(group for group in GROUPS if group in named)
        quads.append(Quad(target, Span.of(TEXT, start, end), groups, bool(groups), 1.0))
    return tuple(quads)


@given(quadruples())
def test_the_grid_gives_back_exactly_its_quadruples(quads):
    grid = quad_grid.to_grid(quad_grid.encode(WINDOW, quads), len(WINDOW))
    found = quad_grid.candidates(grid, WINDOW)
    assert quad_grid.select(TEXT, [WINDOW, WINDOW], [found, found], 0.5) == quads


@given(st.integers(0, 999))
def test_any_grid_decodes_to_well_formed_quadruples(seed):
    grid = np.random.default_rng(seed).random((quad_grid.CHANNELS, 14, 14))
    quads = quad_grid.select(TEXT, [WINDOW], [quad_grid.candidates(grid, WINDOW)], 0.1)
    assert quads
    for quad in quads:
        assert quad.hateful == bool(quad.groups)
        assert all(TEXT[span.start : span.end] == span.text != "" for span in (quad.target, quad.argument) if span)
