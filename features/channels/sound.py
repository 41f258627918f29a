"""What a post's tokens sound like, and which tokens those sounds usually stand for.

A homophone or a dropped accent changes the tokens and leaves the sounds. Both results go to the encoder's input.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from uncloak.features.lang.zh.tables import CURRENT
from uncloak.features.text.letters import HAN, without_accents
from uncloak.warehouse.inputs.windows import PINYIN_IDS
from uncloak.warehouse.records import Array

ATTESTED = 3
"""Rarer pairs would let the model count on a memory of its training posts, which new posts do not get."""
LIKELIER = 4


@dataclass(frozen=True)
class SoundTable:
    """The sound of each token, and how often the training posts have each pair of tokens."""

    sounds: Array
    """By token id. 0 is silence."""
    pairs: Array
    """The attested pairs of token ids, as sorted codes."""
    counts: Array

    @classmethod
    def learn(cls, vocabulary: Sequence[str], ids: Array) -> Self:
        """The table for the training posts, whose tokens are `ids`, end to end."""
        names, sounds = np.unique([_sound(token) for token in vocabulary], return_inverse=True)
        uses = np.bincount(sounds[ids], minlength=len(names)) * (names != "")
        commonest = np.argsort(-uses, stable=True)[: min(np.count_nonzero(uses), PINYIN_IDS - 1)]
        rank = np.zeros(len(names), np.int32)
        rank[commonest] = np.arange(1, len(commonest) + 1)
        has_sound = rank[sounds[ids]] > 0
        pairs, counts = np.unique(_code(ids[:-1], ids[1:])[has_sound[:-1] & has_sound[1:]], return_counts=True)
        return cls(rank[sounds], pairs[counts >= ATTESTED], counts[counts >= ATTESTED])

    @classmethod
    def load(cls, path: Path) -> Self:
        """The table that `save` wrote."""
        with np.load(path) as arrays:
            return cls(**arrays)

    def save(self, path: Path) -> None:
        """Write the table as an .npz file."""
        np.savez_compressed(path, sounds=self.sounds, pairs=self.pairs, counts=self.counts)

    def of_tokens(self, kept: Array) -> Self:
        """The table for a vocabulary that has only the `kept` ids, which are sorted, and numbers them from 0."""
        (left, has_left), (right, has_right) = _find(kept, self.pairs >> 32), _find(kept, self.pairs & 0xFFFFFFFF)
        both = has_left & has_right
        return type(self)(self.sounds[kept], _code(left, right)[both], self.counts[both])

    def usual_tokens(self, ids: Array, first: Array) -> Array:
        """Each token, or the one that a much commoner pair with the same sounds has in its place.

        `ids` are several posts end to end, and `first` marks where each begins.
        """
        if len(ids) < 2 or not len(self.pairs):
            return ids
        left, right, pair_sounds, order = self._by_sound
        written, places = np.unique(_code(ids[:-1], ids[1:]), return_inverse=True)
        usual, known = _find(pair_sounds, _code(self.sounds[written >> 32], self.sounds[written & 0xFFFFFFFF]))
        own, attested = _find(self.pairs, written)
        usual, known, own, attested = order[usual][places], known[places], own[places], attested[places]
        own_count, usual_count = self.counts[own] * attested * ~first[1:], self.counts[usual] * known * ~first[1:]
        # A token goes with the commoner of its two pairs, and stays if it fits either neighbour as it is.
        after, before = np.append(usual_count, 0), np.append(0, usual_count)
        guess = np.where(after >= before, np.append(left[usual], 0), np.append(0, right[usual]))
        fit = np.maximum(np.append(own_count, 0), np.append(0, own_count))
        return np.where(np.maximum(after, before) > LIKELIER * (fit + 1), guess, ids).astype(np.int32)

    @cached_property
    def _by_sound(self) -> tuple[Array, Array, Array, Array]:
        """The pairs' two tokens, their sounds in order, and that order, in which the commonest pair comes first."""
        left, right = self.pairs >> 32, self.pairs & 0xFFFFFFFF
        pair_sounds = _code(self.sounds[left], self.sounds[right])
        order = np.lexsort((-self.counts, pair_sounds))
        return left, right, pair_sounds[order], order


def _sound(token: str) -> str:
    text = token.removeprefix("##").removeprefix("▁").lower()
    if len(text) == 1 and (HAN.match(text) or text.isdigit()):
        return CURRENT.syllable(text)
    return without_accents(text) if text.isalpha() else ""


def _code(first: Array, second: Array) -> Array:
    return first.astype(np.int64) << 32 | second


def _find(keys: Array, wanted: Array) -> tuple[Array, Array]:
    """Where each of `wanted` first stands in the sorted `keys`, and whether it does."""
    places = np.minimum(keys.searchsorted(wanted), len(keys) - 1)
    return places, keys[places] == wanted
