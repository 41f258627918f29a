"""The one path from a post to model inputs, for training and scoring alike."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Self

import numpy as np

from uncloak.features.dictionary import Dictionary
from uncloak.features.glyphs import extend_atlas
from uncloak.features.phrases import PhraseMatcher
from uncloak.features.pinyin import Pinyin, pinyin_vocabulary
from uncloak.features.priors import lexicon_priors
from uncloak.features.segment import SEGMENTERS, Extent, syllables
from uncloak.features.tokens import Tokenizer, Tokens
from uncloak.warehouse.assets import Assets
from uncloak.warehouse.examples import read_lexicon
from uncloak.warehouse.licences import OWN
from uncloak.warehouse.preparation import FeatureSettings
from uncloak.warehouse.records import Entry, Hit, Span
from uncloak.warehouse.windows import ENGLISH_IDS, Array, Features, Window, read_glyphs

VERSION = 1
"""Part of the fingerprint of stored features. Raise it when the same inputs would give other features."""


class Featurizer:
    def __init__(
        self,
        settings: FeatureSettings,
        tokenizer: Tokenizer,
        lexicon: Sequence[Entry],
        pinyin: Sequence[str] | None = None,
        glyphs: dict[int, Array] | None = None,
    ) -> None:
        self.settings = settings
        self.tokenizer = tokenizer
        self._segment = SEGMENTERS.get(settings.unit, None if tokenizer.has_offsets else syllables)
        self._dictionary = Dictionary(lexicon, settings.unit)
        self._phrases = PhraseMatcher(lexicon)
        # A public list may have been compiled from a corpus's test posts. The model is therefore shown only the
        # terms that training posts attest, and the user's own. Hits are reported for all.
        shown = [e for e in lexicon if e.form == "phrase" and (e.total_count or OWN in e.source.split("+"))]
        self._shown = {entry.term for entry in shown}
        english = sorted((e for e in shown if e.lang == "en"), key=lambda entry: (-entry.total_count, entry.term))
        self._english = {entry.term: rank for rank, entry in enumerate(english[:ENGLISH_IDS])}
        self._pinyin = Pinyin(pinyin or pinyin_vocabulary()) if settings.pinyin else None
        self._glyphs = glyphs or {}

    @classmethod
    def load(cls, settings: FeatureSettings, folder: Path) -> Self:
        assets = Assets(folder)
        pinyin = json.loads(assets.pinyin.read_bytes()) if settings.pinyin else None
        tokenizer = Tokenizer(assets.tokenizer, settings.lowercase)
        return cls(settings, tokenizer, read_lexicon(assets.lexicon), pinyin, read_glyphs(assets.glyphs))

    def save(self, assets: Assets) -> None:
        """Write the assets that are not warehouse tables."""
        self.tokenizer.save(assets.tokenizer)
        if self._pinyin:
            assets.pinyin.write_text(json.dumps(self._pinyin.vocabulary))

    def __call__(
        self, texts: Sequence[str], own_spans: Sequence[Sequence[Span] | None] | None = None
    ) -> tuple[Features, list[list[Hit]]]:
        """Windows and lexicon hits. `own_spans` has the gold spans of posts that the dictionary was counted from."""
        units = [self._segment(text) for text in texts] if self._segment else None
        posts, all_hits = [], []
        for number, tokens in enumerate(self.tokenizer.encode(texts, units)):
            text, extents = texts[number], units[number] if units else []
            own = own_spans[number] if own_spans and not self.settings.mask_own_labels else None
            hits = self._phrases.hits(text)
            shown = [hit for hit in hits if hit.term in self._shown]
            posts.append(list(self._windows(tokens, self._channels(text, extents, tokens, shown, own), shown)))
            hits += self._dictionary.hits(text, extents)
            all_hits.append(sorted(hits, key=lambda hit: (hit.start, -hit.end)))
        return Features(posts, self._glyphs), all_hits

    def _channels(
        self, text: str, units: Sequence[Extent], tokens: Tokens, hits: Sequence[Hit], own: Sequence[Span] | None
    ) -> dict[str, Array]:
        """The per-token fields of `Window`, over the whole post."""
        channels = {"input_ids": tokens.ids, "starts": tokens.starts, "ends": tokens.ends}

        def by_first_character(values: Array) -> Array:
            return np.append(values, 0).astype(np.int32)[np.where(tokens.ends > tokens.starts, tokens.starts, -1)]

        if self.settings.mask != "none":
            channels["lexicon_mask"] = self._dictionary.mask(text, units, tokens, self.settings.mask == "graded", own)
        if self.settings.phrases:
            channels["boundaries"], channels["categories"], channels["prior"] = lexicon_priors(tokens, hits)
        if self._pinyin:
            channels["pinyin_ids"] = by_first_character(self._pinyin.ids(text))
        if self.settings.glyphs:
            channels["glyph_ids"] = by_first_character(np.frombuffer(text.encode("utf-32-le"), np.int32))
            extend_atlas(self._glyphs, [0, *channels["glyph_ids"].tolist()])
        return channels

    def _windows(self, tokens: Tokens, channels: dict[str, Array], hits: Sequence[Hit]) -> Iterator[Window]:
        size = self.settings.window - 2
        last = max(len(tokens.ids) - size, 0)
        for first in (*range(0, last, size - self.settings.overlap), last):
            window = Window(**{name: _framed(values[first : first + size]) for name, values in channels.items()})
            window.input_ids[0], window.input_ids[-1] = self.tokenizer.first, self.tokenizer.last
            if self.settings.english:
                near = (hit.term for hit in hits if window.starts[1] < hit.end and hit.start < window.ends[-2])
                window.english_ids = np.array(sorted({self._english[t] for t in near if t in self._english}), np.int32)
            yield window


def _framed(values: Array) -> Array:
    """`values`, flat, with a row of zeros at each end for the special tokens."""
    framed = np.zeros((len(values) + 2, *values.shape[1:]), values.dtype)
    framed[1:-1] = values
    return framed.ravel()
