"""Tokens with their offsets, for one post and for many."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Self

import numpy as np

from uncloak.features.text.normalize import Aligned
from uncloak.features.text.segment import Extent
from uncloak.warehouse.records import Array


@dataclass(frozen=True, slots=True)
class Tokens:
    """A whole post, without special tokens. A token that is only a space marker has `starts` = `ends`."""

    ids: Array
    starts: Array
    ends: Array

    def covering(self, start: int, end: int) -> Array:
        """Positions of the tokens that overlap the characters from `start` to `end`."""
        near = np.arange(self.ends.searchsorted(start, "right"), self.starts.searchsorted(end))
        return near[self.ends[near] > self.starts[near]]


@dataclass(frozen=True, slots=True)
class TokenStream:
    """Many posts' tokens, end to end, so that work on them is done once and not for each post."""

    ids: Array
    starts: Array
    ends: Array
    bounds: Array

    @classmethod
    def of(cls, posts: Sequence[Tokens]) -> Self:
        """The posts' tokens, joined."""
        ids, starts, ends = (np.concatenate([getattr(post, name) for post in posts]) for name in Tokens.__slots__)
        return cls(ids, starts, ends, bounds_of(len(post.ids) for post in posts))

    def post(self, number: int) -> Tokens:
        """One post's tokens."""
        extent = slice(self.bounds[number], self.bounds[number + 1])
        return Tokens(self.ids[extent], self.starts[extent], self.ends[extent])

    def spread(self, per_post: Array) -> Array:
        """Each post's value, repeated for each of its tokens."""
        return np.repeat(per_post, np.diff(self.bounds))

    def by_first_character(self, texts: Sequence[str], values: Array) -> Array:
        """The value of each token's first character, or 0. `values` has one per character of `texts`, end to end."""
        places = self.starts + self.spread(bounds_of(map(len, texts))[:-1])
        return np.append(values, 0).astype(np.int32)[np.where(self.ends > self.starts, places, -1)]

    def blanks_moved_back(self, blank: Array) -> Self:
        """These tokens, with each blank one where the last printed one ended, and none ending before that."""
        floor = self.spread(np.arange(len(self.bounds) - 1) << 32)
        reached = (np.maximum.accumulate(floor + np.where(blank, 0, self.ends)) - floor).astype(np.int32)
        return type(self)(self.ids, np.where(blank, reached, self.starts), reached, self.bounds)

    def in_originals(self, posts: Sequence[Aligned], blank: Array) -> Self:
        """Tokens of `posts`, with offsets into the texts that those came from."""
        starts, ends, bounds = self.starts.copy(), self.ends.copy(), self.bounds.tolist()
        for post, first, after in zip(posts, bounds, bounds[1:], strict=False):
            if post.moved and first < after:
                starts[first:after] = np.take(post.starts, starts[first:after], mode="clip")
                ends[first:after] = np.take(post.ends, ends[first:after] - 1, mode="clip")
        return type(self)(self.ids, starts, ends, self.bounds).blanks_moved_back(blank)

    def widened(self, units: Sequence[Sequence[Extent]]) -> Self:
        """Each token with the extent of the syllable or word that it starts in."""
        firsts, floors = bounds_of(map(len, units)), np.arange(len(units)) << 32
        extents = pairs_of(chain(*units, [(0, 0)]))  # The last stands in where a post has none.
        keys = extents[0, :-1] + np.repeat(floors, np.diff(firsts))
        unit = np.maximum(keys.searchsorted(self.starts + self.spread(floors), "right") - 1, self.spread(firsts[:-1]))
        starts, ends = np.where(unit < self.spread(firsts[1:]), extents[:, unit], (self.starts, self.ends))
        wide = type(self)(self.ids, np.minimum(starts, self.starts), np.maximum(ends, self.ends), self.bounds)
        return wide.blanks_moved_back(self.ends <= self.starts)


def bounds_of(sizes: Iterable[int]) -> Array:
    """Where each of several runs begins when they are laid end to end, and where the last ends."""
    return np.cumsum([0, *sizes])


def pairs_of(extents: Iterable[Extent]) -> Array:
    """Extents as two rows: their starts, and their ends."""
    return np.fromiter(chain.from_iterable(extents), np.int32).reshape(-1, 2).T.copy()
