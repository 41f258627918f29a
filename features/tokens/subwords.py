"""Runs a tokenizer of the `tokenizers` library over many texts. The offsets are the library's own."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from tokenizers import normalizers, pre_tokenizers

from uncloak.features.text.normalize import code_points, text_of
from uncloak.features.tokens.stream import TokenStream, bounds_of, pairs_of
from uncloak.warehouse.records import Array

_HAN = range(0x4E00, 0xA000)


def splitter(backend: Any) -> Callable[[Sequence[str]], TokenStream]:
    """The quickest function that gives the tokens of `backend`."""
    backend.no_truncation()
    backend.no_padding()
    backend.encode_special_tokens = True  # "[SEP]" in a post is text.
    if not _isolates_han(backend):
        return partial(post_by_post, backend)
    han_ids = np.array(backend.encode("".join(map(chr, _HAN)), add_special_tokens=False).ids, np.int32)
    return partial(_around_han, backend, han_ids)


def post_by_post(backend: Any, texts: Sequence[str]) -> TokenStream:
    """The tokens that the library gives each text."""
    encodings = backend.encode_batch(texts, add_special_tokens=False)
    ids = np.fromiter(chain.from_iterable(encoding.ids for encoding in encodings), np.int32)
    starts, ends = pairs_of(chain.from_iterable(encoding.offsets for encoding in encodings))
    return TokenStream(ids, starts, ends, bounds_of(map(len, encodings)))


def _isolates_han(backend: Any) -> bool:
    """Whether each Han character becomes one token, whatever its neighbours are."""
    return (
        isinstance(backend.normalizer, normalizers.BertNormalizer)
        and backend.normalizer.handle_chinese_chars
        and isinstance(backend.pre_tokenizer, pre_tokenizers.BertPreTokenizer)
        and all(token.special for token in backend.get_added_tokens_decoder().values())
    )


def _around_han(backend: Any, han_ids: Array, texts: Sequence[str]) -> TokenStream:
    """Han characters are looked up in a table. The library sees the rest, with a space for each run of them."""
    codes, firsts = code_points(" ".join(texts)), bounds_of(len(text) + 1 for text in texts)
    is_han = (_HAN.start <= codes) & (codes < _HAN.stop)
    han, shown = np.flatnonzero(is_han), np.flatnonzero(~(is_han & np.roll(is_han, 1)))
    rest = post_by_post(backend, [text_of(np.where(is_han, ord(" "), codes)[shown])])
    ids = np.append(han_ids[codes[han] - _HAN.start], rest.ids)
    starts, lasts = np.append(han, shown[rest.starts]), np.append(han, shown[rest.ends - 1])
    order = starts.argsort(stable=True)
    bounds = starts[order].searchsorted(firsts)
    local = np.stack([starts[order], lasts[order] + 1]) - np.repeat(firsts[:-1], np.diff(bounds))
    return TokenStream(ids[order], local[0].astype(np.int32), local[1].astype(np.int32), bounds)
