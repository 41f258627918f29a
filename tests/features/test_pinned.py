"""A model version reads posts the same whatever is installed."""

from pathlib import Path

import pytest

from uncloak.features.featurizer import Featurizer
from uncloak.features.lang import pinned
from uncloak.features.lang.pinned import Pinned
from uncloak.features.lang.zh import tables
from uncloak.features.lang.zh.shapes import NO_SHAPES
from uncloak.features.tokens.tokenizer import Tokenizer
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.fingerprint import file_sha256
from uncloak.warehouse.inputs.examples import lexicon_table
from uncloak.warehouse.inputs.featurizer_files import FeaturizerFiles
from uncloak.warehouse.inputs.recipe_sections import FeatureSettings
from uncloak.warehouse.records import Entry
from uncloak.warehouse.tables.training import LEXICONS


def test_a_saved_featurizer_reads_no_installed_table(backbone, tmp_path, monkeypatch):
    settings = FeatureSettings(plain="chinese", disguises=True, phrases=True, pinyin=True, markup=True)
    lexicon = [Entry(term, "phrase", "zh", "list", "MIT", total_count=1) for term in ("废物", "母猪")]
    texts = ["銀行那个廢[怒]物", "一头母🐷", "这人就是个沸物", "你这废物点心"]
    trained = Featurizer.learn(settings, Tokenizer(backbone["bert"], settings), lexicon, NO_SHAPES, texts)
    features, hits = trained(texts)
    trained.save(FeaturizerFiles(tmp_path))
    LEXICONS.write_version(lexicon_table(lexicon), FeaturizerFiles(tmp_path).lexicon)

    for name in tables.INSTALLED:
        monkeypatch.setitem(tables.INSTALLED, name, dict)
    monkeypatch.setattr(pinned, "current_markup", None)
    loaded = Featurizer.load(settings, tmp_path)
    assert loaded.tables.pinned.chinese is not tables.CURRENT
    assert (loaded(texts)[0].to_table(), loaded(texts)[1]) == (features.to_table(), hits)
    assert [hit.disguise for found in hits for hit in found] == ["traditional", "emoji", "homophone", None]


def test_a_later_featurizer_is_refused(tmp_path):
    current = Pinned.current()
    Pinned(current.version + 1, current.markup, current.chinese).save(tmp_path, [])
    with pytest.raises(UncloakError, match="Upgrade uncloak"):
        Pinned.load(tmp_path, True, [])


def test_a_bundle_without_tables_keeps_version_2_and_names_the_packages_it_had(tmp_path, monkeypatch, caplog):
    monkeypatch.setitem(pinned._PACKAGES_OF_VERSION_2, "jieba", "0.1")
    old = Pinned.load(tmp_path / "pinned", False, ["frequencies"])
    assert (old.version, old.markup.read("[doge]").own.text) == (2, "[doge]")
    assert "jieba==0.1" in caplog.text


def test_the_emoji_table_is_the_one_that_bundles_without_tables_read():
    """Before emoji.toml changes, `Pinned.load` must be given a copy of this one for those bundles."""
    assert file_sha256(Path(tables.__file__).with_name("emoji.toml")).startswith("2a094bb51faeb06e")
