"""Cuts posts into windows that fit the encoder."""

from collections.abc import Mapping
from itertools import islice, pairwise

import numpy as np

from uncloak.warehouse.inputs.windows import Window
from uncloak.warehouse.records import Array


def cut_windows(
    channels: Mapping[str, Array], bounds: Array, size: int, overlap: int, specials: tuple[int, int]
) -> list[list[Window]]:
    """Each post's windows of at most `size` tokens, between the two special ones.

    `channels` hold fields of `Window` for all posts end to end, and post `i` runs from `bounds[i]` to `bounds[i + 1]`.
    """
    posts = [
        [*range(start, end - size, size - overlap), max(start, end - size)] for start, end in pairwise(bounds.tolist())
    ]
    firsts = np.array([first for post in posts for first in post], int)
    lengths = np.repeat(np.minimum(np.diff(bounds), size), list(map(len, posts))) + 2
    edges = np.append(0, lengths.cumsum())
    source = np.arange(edges[-1]) + np.repeat(firsts - edges[:-1] - 1, lengths)
    source[edges[:-1]] = source[edges[1:] - 1] = -1
    framed = {name: np.concatenate([v, np.zeros((1, *v.shape[1:]), v.dtype)])[source] for name, v in channels.items()}
    for name in framed.keys() & {"input_ids", "heard_ids"}:
        framed[name][edges[:-1]], framed[name][edges[1:] - 1] = specials
    extents = list(map(slice, edges[:-1].tolist(), edges[1:].tolist()))
    windows = (Window(**{name: values[extent].ravel() for name, values in framed.items()}) for extent in extents)
    return [list(islice(windows, len(post))) for post in posts]
