"""A backbone's tokens, with offsets into the original text."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Regex, decoders, normalizers

from uncloak.features.lang.en.plain import plain_character, plain_words
from uncloak.features.lang.zh.tables import CURRENT, ChineseTables
from uncloak.features.text.letters import plain_letter
from uncloak.features.text.normalize import COMPOSED, LOWERED, Aligned, Respelling, code_points
from uncloak.features.text.segment import Extent
from uncloak.features.tokens.pruned import PrunedTokenizer
from uncloak.features.tokens.stream import Tokens, TokenStream, bounds_of
from uncloak.features.tokens.subwords import splitter
from uncloak.warehouse.errors import UncloakError, backbone_errors
from uncloak.warehouse.fingerprint import fingerprint
from uncloak.warehouse.inputs.recipe_sections import FeatureSettings


class Tokenizer:
    """A backbone's tokenizer, with the normalisation that a recipe asks for."""

    def __init__(self, backbone: str | Path, settings: FeatureSettings, chinese: ChineseTables = CURRENT) -> None:
        def plain_chinese(character: str) -> str:
            word = chinese.emoji_word(character)
            return chinese.simplified(word if word != character else plain_letter(character))

        with backbone_errors(backbone):
            self._inner: Any = PrunedTokenizer.find(Path(backbone)) or _pretrained(backbone)
        self._normalizer = LOWERED if settings.lowercase else COMPOSED
        plain = {"letters": plain_letter, "chinese": plain_chinese, "english": plain_character}.get(settings.plain)
        self._plain = Respelling(plain) if plain else None
        self._is_english = settings.plain == "english"
        self.specials: tuple[int, int] = self._inner.cls_token_id, self._inner.sep_token_id
        if None in self.specials:
            raise UncloakError(f"The tokenizer of {backbone} names no cls_token or no sep_token.")
        self.has_offsets: bool = self._inner.is_fast
        if self._is_english and self._is_byte_level:
            # Such a tokenizer has other tokens for a post's first word, and for each further space.
            one_space = normalizers.Replace(Regex(r"\s+"), " ")
            steps = [normalizers.Strip(), one_space, normalizers.Prepend(" ")]
            self._inner.backend_tokenizer.normalizer = normalizers.Sequence(steps)
            self._inner.backend_tokenizer.post_processor = None  # It would trim the first letter off the offsets.
        self._split = splitter(self._inner.backend_tokenizer) if self.has_offsets else None

    @property
    def _is_byte_level(self) -> bool:
        return self.has_offsets and isinstance(self._inner.backend_tokenizer.decoder, decoders.ByteLevel)

    def save(self, folder: Path) -> None:
        """Write the backbone's tokenizer files."""
        self._inner.save_pretrained(folder)

    def fingerprint(self) -> str:
        """A hash of all that decides the tokens."""
        if self.has_offsets:
            return fingerprint(self._inner.backend_tokenizer.to_str())
        return fingerprint(self._inner.get_vocab(), list(getattr(self._inner, "bpe_ranks", ())))

    def vocabulary(self) -> list[str]:
        """Each token, by id."""
        if self._is_byte_level:
            # Its tokens are spelled in bytes: "á" as "Ã¡".
            ids = [[number] for number in range(len(self._inner))]
            tokens = self._inner.backend_tokenizer.decode_batch(ids, skip_special_tokens=False)
            return [token.strip() for token in tokens]
        return [token or "" for token in self._inner.convert_ids_to_tokens(list(range(len(self._inner))))]

    def encode(self, texts: Sequence[str], units: Sequence[Sequence[Extent]] | None) -> TokenStream:
        """The texts' tokens. With `units`, each takes the extent of the syllable or word that it is part of."""
        if not self._split:
            assert units is not None
            return TokenStream.of(list(map(self._unit_by_unit, texts, units)))
        aligned = self._normalized(texts)
        stream = _located(self._split([post.text for post in aligned]), aligned)
        return stream if units is None else stream.widened(units)

    def _normalized(self, texts: Sequence[str]) -> list[Aligned]:
        aligned = list(map(self._normalizer.align, texts))
        if self._plain is not None:
            aligned = list(self._plain.after(aligned))
        return list(map(plain_words, aligned)) if self._is_english else aligned

    def _unit_by_unit(self, text: str, units: Sequence[Extent]) -> Tokens:
        """PhoBERT's tokenizer reports no offsets, and expects the syllables of a word joined by underscores."""
        rows = []
        for (start, end), unit in zip(units, self._normalized([text[slice(*unit)] for unit in units]), strict=True):
            pieces = self._inner.tokenize("_".join(unit.text.split()), split_special_tokens=True)
            rows += [(token, start, end) for token in self._inner.convert_tokens_to_ids(pieces)]
        return Tokens(*np.array(rows, np.int32).reshape(-1, 3).T)


def _pretrained(backbone: str | Path) -> Any:
    from transformers import AutoTokenizer  # Slow to import, and the built-in models do without it.

    return AutoTokenizer.from_pretrained(backbone, trust_remote_code=False)


def _located(tokens: TokenStream, aligned: Sequence[Aligned]) -> TokenStream:
    """Trims the spaces off each token's offsets, and maps them back to the original."""
    starts, ends = tokens.starts, tokens.ends
    characters = code_points("".join(post.text for post in aligned))
    shift = tokens.spread(bounds_of(len(post.text) for post in aligned)[:-1])
    printed = np.append(np.flatnonzero(~np.strings.isspace(characters.view("U1"))), len(characters))
    starts[:] = np.minimum(printed[printed.searchsorted(starts + shift)] - shift, ends)
    return tokens.in_originals(aligned, blank=starts == ends)
