"""Which Chinese characters look like, or can be written as, which others."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from typing import TypedDict

import numpy as np

from uncloak.features.lang.zh.glyphs import extend_atlas
from uncloak.warehouse.records import Array

NEIGHBOURS = 4
_RADICALS = "口亻氵女犭扌忄讠木艹王火虫月土钅"
_BORROWED = {
    "力": "カ",
    "口": "ロ",
    "二": "ニ",
    "工": "エ",
    "八": "ハ",
    "黑": "黒",
    "日": "曰",
    "人": "亻入",
    "一": "ー",
}


class Shapes(TypedDict):
    """For each character, those that look like it and the pairs that it can be split into."""

    look_alike: dict[str, list[str]]
    split: dict[str, list[str]]


NO_SHAPES: Shapes = {"look_alike": {}, "split": {}}


@cache
def everyday_characters() -> str:
    """The 6,763 characters of GB 2312."""
    cells = (bytes([row, cell]) for row in range(0xB0, 0xF8) for cell in range(0xA1, 0xFF))
    return "".join(cell.decode("gb2312", "ignore") for cell in cells)


def build_shapes(parts: Mapping[str, Sequence[Sequence[str]]]) -> Shapes:
    """The shapes that follow from each character's decompositions, and the look-alikes found by drawing."""
    common = set(everyday_characters())
    alike = defaultdict(list, {character: list(others) for character, others in _drawn_alike().items()})
    for character, others in _BORROWED.items():
        alike[character] += others
    split = defaultdict(list)
    for character, ways in parts.items():
        for first, second in (way for way in ways if len(way) == 2):
            if character in common:
                split[character].append(first + second)
            if first in _RADICALS and second in common and (character in common or first == "口"):
                alike[second].append(character)
                alike[character].append(second)
    return {"look_alike": {character: sorted(set(others)) for character, others in alike.items()}, "split": dict(split)}


@cache
def _drawn_alike() -> dict[str, str]:
    from scipy.ndimage import gaussian_filter  # Slow to import, and only training needs it.

    characters = everyday_characters()
    atlas: dict[int, Array] = {}
    extend_atlas(atlas, map(ord, characters))
    images = gaussian_filter(np.stack([atlas[ord(c)] for c in characters]).astype(np.float32), (0, 0.8, 0.8))
    vectors = images[:, ::2, ::2].reshape(len(characters), -1)
    vectors -= vectors.mean(0)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    alike = {}
    for character, vector in zip(characters, vectors, strict=True):
        nearest = np.argpartition(-(vectors @ vector), NEIGHBOURS)[: NEIGHBOURS + 1]
        alike[character] = "".join(characters[other] for other in nearest).replace(character, "")
    return alike
