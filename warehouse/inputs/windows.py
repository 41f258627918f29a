"""Model inputs, in memory and as Parquet."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from itertools import islice, pairwise, repeat
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa

from uncloak.warehouse.records import Array
from uncloak.warehouse.tables.training import FEATURES, GLYPHS

GLYPH_SIZE = 24
PINYIN_IDS = 3072
ENGLISH_IDS = 2048
NO_HIT, AMBIGUOUS_HIT, CLEAR_HIT = HIT_IDS = range(3)


@dataclass(slots=True)
class Window:
    """A stretch of a post that fits the encoder; `FEATURES` describes the fields."""

    input_ids: Array
    starts: Array
    ends: Array
    lexicon_mask: Array | None = None
    boundaries: Array | None = None
    categories: Array | None = None
    prior: Array | None = None
    pinyin_ids: Array | None = None
    glyph_ids: Array | None = None
    english_ids: Array | None = None
    sound_ids: Array | None = None
    heard_ids: Array | None = None
    hit_ids: Array | None = None

    def __len__(self) -> int:
        return len(self.input_ids)

    @property
    def visible(self) -> Array:
        """Which tokens stand for characters of the post."""
        return self.ends > self.starts


_CHANNELS = [channel.name for channel in fields(Window)]


@dataclass(frozen=True)
class Features:
    """The windows of each post, and the bitmaps that their `glyph_ids` point to."""

    posts: Sequence[Sequence[Window]]
    glyphs: Mapping[int, Array] = field(default_factory=dict)

    def take(self, posts: Iterable[int]) -> Self:
        """The features of the posts at these positions."""
        return type(self)([self.posts[post] for post in posts], self.glyphs)

    def __reduce__(self) -> tuple[Any, ...]:
        """For another process: each channel as one array, since pickling thousands of small ones is slow."""
        windows = [window for post in self.posts for window in post]
        channels = {name: _joined([getattr(window, name) for window in windows]) for name in _CHANNELS}
        shown = np.unique(glyph_ids[0]).tolist() if (glyph_ids := channels["glyph_ids"]) else []
        glyphs = {code: self.glyphs[code] for code in shown}
        return _unpickled, (list(map(len, self.posts)), list(channels.values()), glyphs)

    def to_table(self) -> pa.Table:
        """The table with a row for each window."""
        windows = [window for post in self.posts for window in post]
        columns = {
            "features_id": [None] * len(windows),
            "example": [example for example, post in enumerate(self.posts) for _ in post],
            "window": [number for post in self.posts for number in range(len(post))],
        }
        channels = {name: [getattr(window, name) for window in windows] for name in _CHANNELS}
        return pa.table(columns | channels, FEATURES.schema)

    @classmethod
    def read(cls, path: Path, glyphs: Mapping[int, Array]) -> Self:
        """The features in a file of `features`."""
        table = FEATURES.read(path)
        channels = [table[name].to_numpy() for name in _CHANNELS]
        posts: list[list[Window]] = []
        for number, *values in zip(table["window"].to_pylist(), *channels, strict=True):
            if number == 0:
                posts.append([])
            posts[-1].append(Window(*values))
        return cls(posts, glyphs)


Joined = tuple[Array, list[int]]
"""Arrays end to end, and the edges between them."""


def _joined(arrays: Sequence[Array]) -> Joined | None:
    if not arrays or arrays[0] is None:
        return None
    return np.concatenate(arrays), np.cumsum([0, *map(len, arrays)]).tolist()


def _apart(joined: Joined | None) -> Iterable[Any]:
    if joined is None:
        return repeat(None)
    values, edges = joined
    return [values[start:end] for start, end in pairwise(edges)]


def _unpickled(counts: Sequence[int], channels: Sequence[Joined | None], glyphs: Mapping[int, Array]) -> Features:
    windows = map(Window, *map(_apart, channels))
    return Features([list(islice(windows, count)) for count in counts], glyphs)


def glyph_table(glyphs: Mapping[int, Array]) -> pa.Table:
    """The table of the characters' bitmaps."""
    return GLYPHS.from_rows({"glyph_id": code, "bitmap": glyphs[code].tobytes()} for code in sorted(glyphs))


def read_glyphs(path: Path) -> dict[int, Array]:
    """The bitmaps at `path`. A recipe without glyphs has no such file."""
    rows = GLYPHS.read(path).to_pylist() if path.exists() else []
    return {row["glyph_id"]: np.frombuffer(row["bitmap"], np.uint8).reshape(GLYPH_SIZE, GLYPH_SIZE) for row in rows}
