"""Shared weights and pruning, in the home of release 0.4.0, whose two versions of zh-hate have equal weights."""

import shutil

import pytest

from support.releases import unpack
from support.stored import deliver, score
from uncloak.models.bundle import Bundle
from uncloak.tasks.registry.champions import Champions
from uncloak.tasks.registry.prune import list_versions, prune_versions
from uncloak.tasks.registry.shared_weights import share_weights, stored_bytes
from uncloak.warehouse.current import current_verdicts, record_champions


@pytest.fixture
def champions(settings):
    unpack("0.4.0", settings.home.root)
    return Champions(settings)


def bundle(champions, model):
    return Bundle(champions.registry.bundle_folder(champions.registry.resolve(model)))


def add_champion(champions, tmp_path):
    """A further version of zh-hate, with files of its own."""
    registry = champions.registry
    first = registry.resolve("zh-hate")
    files = shutil.copytree(bundle(champions, "zh-hate").folder.parents[1], tmp_path / f"after-{first.number}")
    stored = registry.client.create_model_version("zh-hate", files.as_uri(), tags=registry.tags(first))
    champions.promote(registry.resolve(f"zh-hate/{stored.version}"), "By hand.")


def needs(settings, rollbacks):
    return {version.number: version.needed_for for version in list_versions("zh-hate", rollbacks, settings)}


def test_equal_weights_are_stored_once_and_a_damaged_file_replaces_none(champions, settings):
    first, second = (bundle(champions, f"zh-hate/{number}").folder for number in (1, 2))
    whole = (second / "student.safetensors").read_bytes()
    (first / "student.safetensors").write_bytes(damaged := whole[::-1])
    before = stored_bytes(settings.home)
    share_weights(settings.home)
    assert before - stored_bytes(settings.home) == (first / "model.safetensors").stat().st_size
    assert [(folder / "student.safetensors").read_bytes() for folder in (first, second)] == [damaged, whole]


def test_pruning_spares_what_rollbacks_verdicts_aliases_and_copies_need(champions, settings, warehouse, tmp_path):
    registry = champions.registry
    share_weights(settings.home)
    for _ in range(4):
        add_champion(champions, tmp_path)
    deliver(warehouse, tmp_path / "late.csv", "id,text\nlate,a post\n")
    for number in (3, 6):  # Version 3 scored one post, and the last run's champion has not come to any.
        with warehouse.lock():
            record_champions(warehouse, [("zh-hate", number)], "run")
    score(warehouse, "zh-hate", 3, {"late": {"score": 0.9, "flagged": True}})
    registry.client.set_registered_model_alias("zh-hate", "audit", "1")
    assert needs(settings, 1) == {
        1: ["audit"],
        2: ["verdicts"],
        3: ["verdicts"],
        4: [],
        5: ["rollback"],
        6: ["champion", "verdicts"],
    }
    assert needs(settings, 2)[4] == ["rollback"]

    registry.client.delete_registered_model_alias("zh-hate", "audit")
    registry.client.copy_model_version("models:/zh-hate/4", "staging")
    verdicts, first = current_verdicts().collect().sort("post_id"), bundle(champions, "zh-hate/1").folder
    assert list(map(str, prune_versions("zh-hate", 1, settings))) == ["zh-hate/1", "zh-hate/4"]
    assert not first.exists() and current_verdicts().collect().sort("post_id").equals(verdicts)
    for model in ("zh-hate/2", "staging/1"):
        bundle(champions, model).verify()
    assert [champions.roll_back("zh-hate").number for _ in range(3)] == [5, 3, 2]


def test_the_command_lists_and_prunes(champions, uncloak, tmp_path):
    add_champion(champions, tmp_path)
    assert "nothing" not in uncloak("versions")
    assert "add --prune" in uncloak("versions", "zh-hate", "--rollbacks=1")
    assert "Pruned zh-hate/1. The home is 4 MB smaller" in uncloak("versions", "--prune", "--rollbacks=1")
    assert "Registered: teacher, vi-spans, zh-hate" in uncloak("versions", "zh", "--prune", fails=True)
