"""A backbone's tokens, with offsets into the original text."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, Self

import numpy as np
from transformers import AutoTokenizer

from uncloak.features.letters import plain_letter, simplified
from uncloak.features.normalize import COMPOSED, LOWERED, Aligned, Respelling, code_points
from uncloak.features.segment import Extent
from uncloak.features.sounds import emoji_word
from uncloak.warehouse.errors import UncloakError, backbone_errors
from uncloak.warehouse.fingerprint import fingerprint
from uncloak.warehouse.preparation import FeatureSettings
from uncloak.warehouse.windows import Array

_PLAIN = {
    "letters": Respelling(plain_letter),
    "chinese": Respelling(lambda c: simplified(emoji_word(c) if emoji_word(c) != c else plain_letter(c))),
}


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
        ids, starts, ends = (np.concatenate([getattr(post, name) for post in posts]) for name in Tokens.__slots__)
        return cls(ids, starts, ends, _bounds(len(post.ids) for post in posts))

    def post(self, number: int) -> Tokens:
        extent = slice(self.bounds[number], self.bounds[number + 1])
        return Tokens(self.ids[extent], self.starts[extent], self.ends[extent])

    def spread(self, per_post: Array) -> Array:
        return np.repeat(per_post, np.diff(self.bounds))

    def by_first_character(self, texts: Sequence[str], values: Array) -> Array:
        """`values` has an item per character of `texts`, end to end. A token that stands for none gets 0."""
        places = self.starts + self.spread(_bounds(map(len, texts))[:-1])
        return np.append(values, 0).astype(np.int32)[np.where(self.ends > self.starts, places, -1)]


class Tokenizer:
    def __init__(self, backbone: str | Path, settings: FeatureSettings) -> None:
        with backbone_errors(backbone):
            self._inner: Any = AutoTokenizer.from_pretrained(backbone)
        self._normalizer = LOWERED if settings.lowercase else COMPOSED
        self._plain = _PLAIN.get(settings.plain)
        self.specials: tuple[int, int] = self._inner.cls_token_id, self._inner.sep_token_id
        if None in self.specials:
            raise UncloakError(f"The tokenizer of {backbone} names no cls_token or no sep_token.")
        self.has_offsets: bool = self._inner.is_fast
        if self.has_offsets:
            backend = self._inner.backend_tokenizer
            backend.no_truncation()
            backend.no_padding()
            backend.encode_special_tokens = True  # "[SEP]" in a post is text.

    def save(self, folder: Path) -> None:
        self._inner.save_pretrained(folder)

    def fingerprint(self) -> str:
        if self.has_offsets:
            return fingerprint(self._inner.backend_tokenizer.to_str())
        return fingerprint(self._inner.get_vocab(), list(getattr(self._inner, "bpe_ranks", ())))

    def vocabulary(self) -> list[str]:
        return [token or "" for token in self._inner.convert_ids_to_tokens(list(range(len(self._inner))))]

    def encode(self, texts: Sequence[str], units: Sequence[Sequence[Extent]] | None) -> TokenStream:
        """With `units`, each token takes the extent of the syllable or word that it is part of."""
        if not self.has_offsets:
            assert units is not None
            return TokenStream.of(list(map(self._unit_by_unit, texts, units)))
        aligned = list(map(self._normalized, texts))
        encodings = self._inner.backend_tokenizer.encode_batch([a.text for a in aligned], add_special_tokens=False)
        stream = _locate(aligned, encodings)
        return stream if units is None else TokenStream.of([_widen(stream.post(n), u) for n, u in enumerate(units)])

    def _normalized(self, text: str) -> Aligned:
        aligned = self._normalizer.align(text)
        return aligned if self._plain is None else self._plain.after(aligned)

    def _unit_by_unit(self, text: str, units: Sequence[Extent]) -> Tokens:
        """PhoBERT's tokenizer reports no offsets, and expects the syllables of a word joined by underscores."""
        rows = []
        for start, end in units:
            word = "_".join(self._normalized(text[start:end]).text.split())
            pieces = self._inner.tokenize(word, split_special_tokens=True)
            rows += [(token, start, end) for token in self._inner.convert_tokens_to_ids(pieces)]
        return Tokens(*np.array(rows, np.int32).reshape(-1, 3).T)


def _bounds(sizes: Iterable[int]) -> Array:
    return np.cumsum([0, *sizes])


def _locate(aligned: Sequence[Aligned], encodings: Sequence[Any]) -> TokenStream:
    """Trims the spaces off each token's offsets, and maps them back to the original."""
    bounds = _bounds(map(len, encodings))
    ids = np.fromiter(chain.from_iterable(encoding.ids for encoding in encodings), np.int32)
    offsets = chain.from_iterable(chain.from_iterable(encoding.offsets for encoding in encodings))
    starts, ends = np.fromiter(offsets, np.int32).reshape(-1, 2).T.copy()
    characters = code_points("".join(post.text for post in aligned))
    shift = np.repeat(_bounds(len(post.text) for post in aligned)[:-1], np.diff(bounds))
    printed = np.append(np.flatnonzero(~np.strings.isspace(characters.view("U1"))), len(characters))
    starts[:] = np.minimum(printed[printed.searchsorted(starts + shift)] - shift, ends)
    blank = starts == ends
    for post, first, after in zip(aligned, bounds, bounds[1:], strict=False):
        if not isinstance(post.starts, range) and first < after:
            starts[first:after] = np.take(post.starts, starts[first:after], mode="clip")
            ends[first:after] = np.take(post.ends, ends[first:after] - 1, mode="clip")
    # A blank token stands where the last printed one of its post ended.
    floor = np.repeat(np.arange(len(aligned)) << 32, np.diff(bounds))
    reached = np.maximum.accumulate(floor + np.where(blank, 0, ends)) - floor
    starts[blank] = ends[blank] = reached[blank]
    return TokenStream(ids, starts, ends, bounds)


def _widen(tokens: Tokens, units: Sequence[Extent]) -> Tokens:
    if not units:
        return tokens
    extents = np.array(units, np.int32)
    starts, ends = extents[np.maximum(extents[:, 0].searchsorted(tokens.starts, "right") - 1, 0)].T
    visible = tokens.ends > tokens.starts
    ends = np.maximum.accumulate(np.where(visible, np.maximum(ends, tokens.ends), 0))
    return Tokens(tokens.ids, np.where(visible, np.minimum(starts, tokens.starts), ends), ends)
