"""The one path from a post to model inputs, for training and scoring alike."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np

from uncloak.features.channels.hits import HitChannel
from uncloak.features.channels.hsd_mask import HsdMask
from uncloak.features.channels.phrase_priors import Substrings, lexicon_priors
from uncloak.features.channels.pinyin import Pinyin, pinyin_vocabulary
from uncloak.features.channels.sound import SoundTable
from uncloak.features.lang.pinned import Pinned
from uncloak.features.lang.zh.glyphs import extend_atlas
from uncloak.features.lang.zh.shapes import NO_SHAPES, Shapes
from uncloak.features.matching.always_flag import AlwaysFlag
from uncloak.features.matching.matcher import Matcher
from uncloak.features.matching.reconcile import Reconciler
from uncloak.features.text.letters import HAN
from uncloak.features.text.normalize import Aligned, code_points
from uncloak.features.text.segment import SEGMENTERS, Extent, syllables
from uncloak.features.tokens.cut_windows import cut_windows
from uncloak.features.tokens.stream import TokenStream
from uncloak.features.tokens.tokenizer import Tokenizer
from uncloak.warehouse.inputs.examples import read_lexicon
from uncloak.warehouse.inputs.featurizer_files import FeaturizerFiles
from uncloak.warehouse.inputs.recipe_sections import FeatureSettings
from uncloak.warehouse.inputs.windows import ENGLISH_IDS, Features, Window, read_glyphs
from uncloak.warehouse.licences import OWN
from uncloak.warehouse.records import Array, Entry, Hit, Span

Units = Sequence[Sequence[Extent]]
OwnSpans = Sequence[Sequence[Span] | None]


@dataclass
class Tables:
    """What a featurizer keeps beside tokenizer and lexicon, so that it does the same on any machine."""

    pinned: Pinned
    shapes: Shapes
    pinyin: Sequence[str] = ()
    sounds: SoundTable | None = None
    glyphs: dict[int, Array] = field(default_factory=dict)


class Featurizer:
    """A function from posts to windows and hits, as a recipe's `features` describe it."""

    def __init__(
        self, settings: FeatureSettings, tokenizer: Tokenizer, lexicon: Sequence[Entry], tables: Tables
    ) -> None:
        self.settings, self.tokenizer, self.tables = settings, tokenizer, tables
        self.markup = tables.pinned.markup
        self.matcher = Matcher(lexicon, tables.shapes if settings.disguises else None, tables.pinned)
        self._needed = _needed_tables(settings, lexicon)
        self._segment = SEGMENTERS.get(settings.unit, None if tokenizer.has_offsets else syllables)
        self._hsd = HsdMask(lexicon, settings.unit, settings.disguises)
        self._hit_channel = HitChannel(lexicon) if settings.hits else None
        is_word_edge = None if self._segment else self.matcher.phrases.is_word_edge
        self.reconcile = Reconciler(self._hit_channel, is_word_edge) if self._hit_channel else None
        self.always_flag = AlwaysFlag(lexicon)
        self._pinyin = Pinyin(tables.pinyin, tables.pinned.chinese)
        # A public list may have been compiled from a corpus's test posts. The model is therefore shown only the
        # terms that training posts attest, the gazetteer's (which have a kind) and the user's own.
        # Hits are reported for all.
        shown = [e for e in lexicon if e.form == "phrase" and (e.total_count or e.kind or OWN in e.source.split("+"))]
        self._shown = {entry.term for entry in shown}
        self._substrings = Substrings(shown) if settings.substrings else None
        english = sorted((e for e in shown if e.lang == "en"), key=lambda entry: (-entry.total_count, entry.term))
        self._english = {entry.term: rank for rank, entry in enumerate(english[:ENGLISH_IDS])}

    @classmethod
    def learn(
        cls,
        settings: FeatureSettings,
        tokenizer: Tokenizer,
        lexicon: Sequence[Entry],
        shapes: Shapes,
        train: Sequence[str],
    ) -> Self:
        """A new featurizer, with the tables that it counts in the training posts."""
        tables = Tables(Pinned.current(settings.markup), shapes, pinyin_vocabulary() if settings.pinyin else ())
        featurizer = cls(settings, tokenizer, lexicon, tables)
        if settings.hearing:
            tokens, _ = featurizer._tokens([featurizer.markup.read(text).own.text for text in train])
            tables.sounds = SoundTable.learn(tokenizer.vocabulary(), tokens.ids)
        return featurizer

    @classmethod
    def load(cls, settings: FeatureSettings, folder: Path) -> Self:
        """The featurizer of a job or a bundle."""
        files = FeaturizerFiles(folder)
        lexicon = read_lexicon(files.lexicon)
        tables = Tables(
            Pinned.load(files.pinned, settings.markup, _needed_tables(settings, lexicon)),
            json.loads(files.shapes.read_bytes()) if settings.disguises else NO_SHAPES,
            json.loads(files.pinyin.read_bytes()) if settings.pinyin else (),
            SoundTable.load(files.sounds) if settings.hearing else None,
            read_glyphs(files.glyphs),
        )
        return cls(settings, Tokenizer(files.tokenizer, settings, tables.pinned.chinese), lexicon, tables)

    def save(self, files: FeaturizerFiles, chinese_tables: bool = True) -> None:
        """Write the files that are not warehouse tables. Without `chinese_tables`, it will use the installed ones."""
        self.tokenizer.save(files.tokenizer)
        self.tables.pinned.save(files.pinned, self._needed if chinese_tables else ())
        if self.settings.disguises:
            files.shapes.write_text(json.dumps(self.tables.shapes))
        if self.settings.pinyin:
            files.pinyin.write_text(json.dumps(self.tables.pinyin))
        if self.tables.sounds:
            self.tables.sounds.save(files.sounds)

    def __call__(
        self, texts: Sequence[str], bios: Sequence[str | None] | None = None, own_spans: OwnSpans | None = None
    ) -> tuple[Features, list[list[Hit]]]:
        """Windows and lexicon hits. `own_spans` has the gold spans of posts that the HSD was counted from."""
        if not texts:
            return Features([]), []
        settings = self.settings
        own = [self.markup.read(text).own for text in texts]
        words = [post.text for post in own]
        tokens, units = self._tokens(words)
        hits = self.matcher.hits_in_words(words)
        gold = None
        if own_spans and not settings.mask_own_labels:
            gold = [spans and post.spans_from(spans) for post, spans in zip(own, own_spans, strict=True)]
        channels = self._channels(words, tokens, units, hits, gold)

        # From here on, offsets are into the posts as delivered.
        tokens = tokens.in_originals(own, blank=tokens.ends <= tokens.starts)
        channels |= {"starts": tokens.starts, "ends": tokens.ends}
        size = settings.window - settings.bio_tokens - 2
        posts = cut_windows(channels, tokens.bounds, size, settings.overlap, self.tokenizer.specials)
        if settings.english:
            self._add_english(posts, list(map(Aligned.hits_in, own, texts, hits)))
        if settings.bio and bios:
            self._add_biographies(posts, bios)
        if units:
            for text, extents, found in zip(words, units, hits, strict=True):
                found += self.matcher.without_allowed(text, self._hsd.hits(text, extents))
                found.sort(key=lambda hit: (hit.start, -hit.end))
        return Features(posts, self.tables.glyphs), list(map(Aligned.hits_in, own, texts, hits))

    def _tokens(self, texts: Sequence[str]) -> tuple[TokenStream, Units | None]:
        units = [self._segment(text) for text in texts] if self._segment else None
        return self.tokenizer.encode(texts, units), units

    def _channels(
        self,
        texts: Sequence[str],
        tokens: TokenStream,
        units: Units | None,
        hits: list[list[Hit]],
        own: OwnSpans | None,
    ) -> dict[str, Array]:
        """The per-token fields of `Window`, for all posts end to end."""
        settings, posts = self.settings, range(len(texts))
        channels = {"input_ids": tokens.ids}
        if settings.mask != "none" and units:
            graded = settings.mask == "graded"
            masks = [self._hsd.mask(texts[n], units[n], tokens.post(n), graded, own[n] if own else None) for n in posts]
            channels["lexicon_mask"] = np.concatenate(masks)
        shown = [[hit for hit in found if hit.term in self._shown] for found in hits]
        if self._hit_channel:
            channels["hit_ids"] = self._hit_channel.ids(tokens, shown)
        if self._substrings:
            shown = list(map(self.matcher.without_allowed, texts, map(self._substrings.added_to, shown, texts)))
        if settings.phrases:
            priors = [lexicon_priors(tokens.post(n), shown[n]) for n in posts]
            channels["boundaries"] = np.concatenate([post.boundaries for post in priors])
            channels["categories"] = np.concatenate([post.categories for post in priors])
            channels["prior"] = np.concatenate([post.gate for post in priors])
        if table := self.tables.sounds:
            first = np.diff(tokens.spread(np.arange(len(texts))), prepend=-1) > 0
            channels["sound_ids"], channels["heard_ids"] = (
                table.sounds[tokens.ids],
                table.usual_tokens(tokens.ids, first),
            )
        if settings.pinyin:
            channels["pinyin_ids"] = tokens.by_first_character(
                texts, np.concatenate(list(map(self._pinyin.ids, texts)))
            )
        if settings.glyphs:
            channels["glyph_ids"] = tokens.by_first_character(texts, code_points("".join(texts)))
            extend_atlas(self.tables.glyphs, [0, *np.unique(channels["glyph_ids"]).tolist()])
        return channels

    def _add_english(self, posts: list[list[Window]], hits: list[list[Hit]]) -> None:
        for windows, found in zip(posts, hits, strict=True):
            for window in windows:
                near = (hit.term for hit in found if window.starts[1] < hit.end and hit.start < window.ends[-2])
                window.english_ids = np.array(sorted({self._english[t] for t in near if t in self._english}), np.int32)

    def _add_biographies(self, posts: list[list[Window]], bios: Sequence[str | None]) -> None:
        """Each window is followed by the start of its author's biography, and a second separator."""
        tokens, _ = self._tokens([self.markup.read(bio or "").own.text for bio in bios])
        for number, windows in enumerate(posts):
            ids = np.append(tokens.post(number).ids[: self.settings.bio_tokens - 1], self.tokenizer.specials[1])
            for window in windows if len(ids) > 1 else ():
                window.input_ids = np.append(window.input_ids, ids).astype(np.int32)
                window.starts, window.ends = (
                    np.pad(offsets, (0, len(ids))) for offsets in (window.starts, window.ends)
                )


def _needed_tables(settings: FeatureSettings, lexicon: Sequence[Entry]) -> list[str]:
    """The Chinese tables that a featurizer reads."""
    chinese_terms = any(entry.form == "phrase" and HAN.search(entry.term) for entry in lexicon)
    by_sound = settings.pinyin or (settings.disguises and chinese_terms)
    needed = {
        "emoji": settings.disguises or settings.plain == "chinese",
        "simplified": chinese_terms or settings.plain == "chinese",
        "frequencies": chinese_terms,
        "readings": by_sound,
        "phrases": by_sound,
    }
    return [name for name, is_needed in needed.items() if is_needed]
