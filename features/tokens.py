"""A backbone's tokens, with offsets into the original text."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from transformers import AutoTokenizer

from uncloak.features.normalize import COMPOSED, LOWERED, Aligned
from uncloak.features.segment import Extent
from uncloak.warehouse.errors import UncloakError, backbone_errors
from uncloak.warehouse.fingerprint import fingerprint
from uncloak.warehouse.windows import Array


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


class Tokenizer:
    def __init__(self, backbone: str | Path, lowercase: bool) -> None:
        with backbone_errors(backbone):
            self._inner: Any = AutoTokenizer.from_pretrained(backbone)
        self._normalizer = LOWERED if lowercase else COMPOSED
        self.first, self.last = self._inner.cls_token_id, self._inner.sep_token_id
        if self.first is None or self.last is None:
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

    def encode(self, texts: Sequence[str], units: Sequence[Sequence[Extent]] | None) -> list[Tokens]:
        """With `units`, each token takes the extent of the syllable or word that it is part of."""
        if not self.has_offsets:
            assert units is not None
            return list(map(self._unit_by_unit, texts, units))
        aligned = [self._normalizer.align(text) for text in texts]
        encodings = self._inner.backend_tokenizer.encode_batch([a.text for a in aligned], add_special_tokens=False)
        tokens = [_locate(a, encoding.ids, encoding.offsets) for a, encoding in zip(aligned, encodings, strict=True)]
        return tokens if units is None else list(map(_widen, tokens, units))

    def _unit_by_unit(self, text: str, units: Sequence[Extent]) -> Tokens:
        """PhoBERT's tokenizer reports no offsets, and expects the syllables of a word joined by underscores."""
        rows = []
        for start, end in units:
            word = "_".join(self._normalizer.convert(text[start:end]).split())
            pieces = self._inner.tokenize(word, split_special_tokens=True)
            rows += [(token, start, end) for token in self._inner.convert_tokens_to_ids(pieces)]
        return _tokens(rows)


def _locate(aligned: Aligned, ids: list[int], offsets: list[Extent]) -> Tokens:
    rows, text, reached = [], aligned.text, 0
    for token, (start, end) in zip(ids, offsets, strict=True):
        while start < end and text[start].isspace():
            start += 1
        start, reached = aligned.original(start, end) if start < end else (reached, reached)
        rows.append((token, start, reached))
    return _tokens(rows)


def _widen(tokens: Tokens, units: Sequence[Extent]) -> Tokens:
    if not units:
        return tokens
    extents = np.array(units, np.int32)
    starts, ends = extents[np.maximum(extents[:, 0].searchsorted(tokens.starts, "right") - 1, 0)].T
    visible = tokens.ends > tokens.starts
    ends = np.maximum.accumulate(np.where(visible, np.maximum(ends, tokens.ends), 0))
    return Tokens(tokens.ids, np.where(visible, np.minimum(starts, tokens.starts), ends), ends)


def _tokens(rows: list[tuple[int, int, int]]) -> Tokens:
    return Tokens(*np.array(rows, np.int32).reshape(-1, 3).T)
