"""The span decoder's shortcuts give what its units say."""

from types import SimpleNamespace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from uncloak.models.families.vihateoff import ViHateOff
from uncloak.models.recipes.load import load_recipe
from uncloak.models.thresholds import logit
from uncloak.warehouse.inputs.windows import Window

MODEL = ViHateOff(load_recipe("vi-spans-tuned"), SimpleNamespace(width=4, words=SimpleNamespace(embedding_dim=4)))
probabilities = st.floats(0, 1, width=32)


@given(st.lists(st.lists(probabilities, min_size=6, max_size=6), min_size=1, max_size=3), st.floats(0.05, 0.95))
def test_spans_and_margins_follow_from_the_units(rows, threshold):
    """Each window has four tokens of one character, two of which it shares with the next."""
    starts = [np.array([0, *range(2 * number, 2 * number + 4), 0]) for number in range(len(rows))]
    windows = [Window(each, each, each + [0, 1, 1, 1, 1, 0]) for each in starts]  # noqa: RUF005
    evidence = list(np.array(rows, np.float32))
    units = MODEL.units(windows, evidence)
    decoded = MODEL.decode("abcdefgh", windows, evidence, threshold)
    marked = [place for span in decoded.spans for place in range(span.start, span.end)]
    assert marked == [start for start, _, probability in units if probability >= threshold]
    assert decoded.score == max(row[0] for row in rows)
    assert MODEL.item_margin(windows, evidence, threshold) == min(abs(logit(p) - logit(threshold)) for *_, p in units)
