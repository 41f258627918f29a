"""A backbone's tokenizer with only the tokens that one language needs. It loads without `transformers`."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import tokenizers

from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.records import Array

FILE = "pruned.json"
_WORD_MARK = re.compile("^(?:##|▁|Ġ)")


@dataclass(frozen=True)
class PrunedTokenizer:
    """A stand-in for a tokenizer of `transformers`. It has the members that `Tokenizer` uses, under their names."""

    backend_tokenizer: Any
    cls_token_id: int
    sep_token_id: int
    is_fast = True

    @classmethod
    def find(cls, folder: Path) -> Self | None:
        """The pruned tokenizer in a folder, if it holds one."""
        if not (folder / FILE).is_file():
            return None
        stored = json.loads((folder / FILE).read_bytes())
        return cls(tokenizers.Tokenizer.from_str(json.dumps(stored["tokenizer"])), *stored["specials"])

    def save_pretrained(self, folder: Path) -> None:
        """Write the file that `find` reads."""
        stored = {
            "specials": [self.cls_token_id, self.sep_token_id],
            "tokenizer": json.loads(self.backend_tokenizer.to_str()),
        }
        folder.mkdir(parents=True, exist_ok=True)
        (folder / FILE).write_text(json.dumps(stored, ensure_ascii=False), "utf-8")

    def convert_ids_to_tokens(self, ids: Sequence[int]) -> list[str]:
        """The token of each id."""
        return list(map(self.backend_tokenizer.id_to_token, ids))

    def __len__(self) -> int:
        return self.backend_tokenizer.get_vocab_size()


def prune(
    folder: Path, specials: tuple[int, int], used: Array, is_word: Callable[[str], bool]
) -> tuple[PrunedTokenizer, Array]:
    """The tokenizer in `folder` with fewer tokens, and the id that each of those had.

    It keeps the `used` ids, single ASCII characters or bytes, and the tokens of the vocabulary's words
    that pass `is_word`. A text whose tokens are all kept is cut as before.
    """
    file = folder / "tokenizer.json"
    stored = json.loads(file.read_bytes()) if file.exists() else {"model": {"type": None}}
    model: dict[str, Any] = stored["model"]
    is_byte_level = model["type"] == "BPE" and (stored["decoder"] or {}).get("type") == "ByteLevel"
    if model["type"] not in ("Unigram", "WordPiece") and not is_byte_level:
        raise UncloakError("Only a tokenizer like that of BERT, RoBERTa or XLM-R can be pruned.")
    full = tokenizers.Tokenizer.from_file(str(file))
    bare = {number: _WORD_MARK.sub("", token) for token, number in full.get_vocab().items()}
    of_words = full.encode(" ".join(filter(is_word, sorted(bare.values()))), add_special_tokens=False).ids
    characters = [number for number, token in bare.items() if len(token) <= 1 and (token.isascii() or is_byte_level)]
    kept = np.union1d(used, [*specials, *characters, *of_words])
    if is_byte_level:
        kept = np.union1d(kept, _merged_from(model, {str(full.id_to_token(number)) for number in kept.tolist()}))
    else:
        kept = np.union1d(kept, [model["unk_id"] if "unk_id" in model else model["vocab"][model["unk_token"]]])

    new_id = {old: new for new, old in enumerate(kept.tolist())}
    if model["type"] == "Unigram":
        model |= {"vocab": [model["vocab"][old] for old in new_id], "unk_id": new_id[model["unk_id"]]}
    else:
        model["vocab"] = {full.id_to_token(old): new for old, new in new_id.items()}
    if is_byte_level:
        model["merges"] = [pair for pair in model["merges"] if "".join(pair) in model["vocab"]]
    stored |= {"added_tokens": [], "post_processor": None}  # They name the old ids, and `Tokenizer` uses neither.
    backend = tokenizers.Tokenizer.from_str(json.dumps(stored))
    return PrunedTokenizer(backend, new_id[specials[0]], new_id[specials[1]]), kept


def _merged_from(model: dict[str, Any], tokens: set[str]) -> Array:
    """The ids of all the tokens that byte-pair encoding passes through on its way to `tokens`."""
    parts = set[str]()
    for pair in sorted(model["merges"], key=lambda pair: -len("".join(pair))):
        if (whole := "".join(pair)) in tokens or whole in parts:
            parts.update(pair)
    return np.array([model["vocab"][part] for part in parts], int)
