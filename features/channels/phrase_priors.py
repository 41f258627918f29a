"""Projects lexicon hits onto tokens: SLAF's boundary indices, category indicators and attention gate."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from uncloak.features.tokens.stream import Tokens
from uncloak.warehouse.records import GROUPS, Array, Hit

FIRST, INSIDE, LAST, ALONE = 1, 2, 3, 4
_WEIGHT = np.array([0.0, 1.5, 1.0, 1.5, 3.0], np.float32)  # ψ of equation 5, by boundary index
_OVERLAP = 1.5


class Priors(NamedTuple):
    """The three channels that a post's hits give."""

    boundaries: Array  # [tokens]
    categories: Array  # [tokens, groups]
    gate: Array  # [tokens, groups]


def lexicon_priors(tokens: Tokens, hits: Iterable[Hit]) -> Priors:
    """The priors of one post."""
    size = len(tokens.ids)
    boundaries, cover = np.zeros(size, np.int32), np.zeros((size, 1), np.float32)
    gate = np.zeros((size, len(GROUPS)), np.float32)
    for hit in sorted(hits, key=lambda hit: hit.end - hit.start):  # The longest phrase sets the boundary index.
        if len(covered := tokens.covering(hit.start, hit.end)):
            marks = [ALONE] if len(covered) == 1 else [FIRST, *[INSIDE] * (len(covered) - 2), LAST]
            boundaries[covered] = marks
            gate[covered] += np.outer(_WEIGHT[marks], [group in hit.categories for group in GROUPS])
            cover[covered] += 1
    # Appendix A.2: overlaps weigh more, and are averaged so that many nested phrases do not swamp the rest.
    gate *= np.where(cover > 1, _OVERLAP, 1) / np.maximum(cover, 1)
    return Priors(boundaries, (gate > 0).astype(np.float32), gate)
