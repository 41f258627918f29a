"""A pruned tokenizer, and the sound table that goes with it."""

import numpy as np
import pytest
import tokenizers

from support.backbones import TEXTS, modernbert
from uncloak.features.channels.sound import SoundTable
from uncloak.features.tokens.pruned import prune
from uncloak.features.tokens.tokenizer import Tokenizer
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.inputs.recipe_sections import FeatureSettings


@pytest.mark.parametrize("kind", ["bert", "xlm_roberta"])
def test_texts_whose_tokens_are_kept_are_cut_as_before(backbone, kind, tmp_path):
    full, texts = Tokenizer(backbone[kind], FeatureSettings()), TEXTS[:80]
    full.save(tmp_path / "full")
    before = full.encode(texts, None)
    pruned, kept = prune(tmp_path / "full", full.specials, before.ids, lambda word: word == "废")
    pruned.save_pretrained(tmp_path / "pruned")
    small = Tokenizer(tmp_path / "pruned", FeatureSettings())

    after = small.encode(texts, None)
    assert np.array_equal([kept[after.ids], after.starts, after.ends], [before.ids, before.starts, before.ends])
    assert tuple(kept[list(small.specials)]) == full.specials
    assert {"废", "物"} & set(small.vocabulary()) == {"废"}
    assert "unk" in small.vocabulary()[small.encode(["物"], None).ids[-1]].lower()


def test_a_sound_table_for_fewer_tokens_hears_the_same():
    vocabulary = ["[PAD]", "他", "废", "们", "沸", "物"]
    sounds = SoundTable.learn(vocabulary, np.array([2, 5, 0] * 20 + [1, 3, 0] * 20))
    fewer = sounds.of_tokens(np.array([0, 2, 4, 5]))
    assert fewer.usual_tokens(np.array([2, 3]), np.array([True, False])).tolist() == [1, 3]  # 沸物 is heard as 废物.
    assert len(fewer.pairs) == 1


def test_byte_pairs_are_cut_as_before_and_any_other_text_is_still_spelled(tmp_path):
    modernbert(tmp_path)
    settings = FeatureSettings(plain="english")
    full, texts = Tokenizer(tmp_path, settings), TEXTS[-12:]
    before = full.encode(texts, None)
    pruned, kept = prune(tmp_path, full.specials, before.ids, lambda word: False)
    pruned.save_pretrained(tmp_path / "pruned")
    small = Tokenizer(tmp_path / "pruned", settings)

    after = small.encode(texts, None)
    assert np.array_equal([kept[after.ids], after.starts, after.ends], [before.ids, before.starts, before.ends])
    assert len(kept) < len(full.vocabulary()) / 2
    others = kept[small.encode(["đồ 废物"], None).ids]
    assert tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json")).decode(others.tolist()) == " đồ 废物"


def test_a_tokenizer_without_offsets_is_refused(tmp_path):
    with pytest.raises(UncloakError, match="can be pruned"):
        prune(tmp_path, (2, 3), np.arange(5), bool)
