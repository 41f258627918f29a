"""The registry under kills and under what people do in MLflow, in homes that earlier releases wrote."""

import shutil
import sys
from dataclasses import replace
from itertools import count

import mlflow
import pytest

from support.jobs import request
from support.releases import unpack
from uncloak.flows.requests import plans_for
from uncloak.models.bundle import Bundle
from uncloak.tasks.registry import tracking
from uncloak.tasks.registry.champions import Champions
from uncloak.tasks.registry.versions import Registry, bundle_digest
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.scores.champion_notes import noted_champions


@pytest.fixture
def champions(settings):
    """Release 0.1.0 left zh-hate with versions 1 and 2, and no record that 1 had been champion."""
    unpack("0.1.0", settings.home.root)
    return Champions(settings)


@pytest.fixture
def registry(champions):
    return champions.registry


def add_version(champions):
    copy = champions.registry.client.copy_model_version("models:/zh-hate/1", "zh-hate")
    champions.hold(version := champions.registry.resolve(f"zh-hate/{copy.version}"), "Worse.")
    return version


def rollbacks(champions):
    """The champion, and each that rolling back reaches."""
    numbers = [champions.registry.resolve("zh-hate").number]
    with pytest.raises(UncloakError, match="first champion"):
        while True:
            numbers.append(champions.roll_back("zh-hate").number)
    return numbers


def test_promote_and_rollback_follow_the_alias(champions, registry, settings):
    assert champions.roll_back("zh-hate").number == 1
    third, fourth = add_version(champions), add_version(champions)
    champions.promote(registry.resolve("zh-hate/2"), "By hand.")
    champions.promote(fourth, "By hand.")
    assert registry.find("zh-hate@challenger") is None and noted_champions(settings.home) == {"zh-hate": 4}
    registry.client.set_registered_model_alias("zh-hate", "champion", third.number)  # As the MLflow UI does.
    registry.client.delete_model_version("zh-hate", "2")
    assert rollbacks(champions) == [3, 4, 1]


class Killed(BaseException):
    pass


def killed(action, client, after_writes):
    """Run `action` until it has written so often. False if it finished first."""
    writes = count()

    def dying(write):
        def call(*arguments):
            if next(writes) == after_writes:
                raise Killed
            return write(*arguments)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for name in ("set_registered_model_alias", "set_registered_model_tag", "delete_registered_model_alias"):
            patch.setattr(client, name, dying(getattr(client, name)))
        try:
            action()
        except Killed:
            return True
    return False


@pytest.mark.parametrize(("move", "moved"), [("rollback", [1]), ("promote", [3, 2, 1])])
def test_a_killed_move_has_happened_wholly_or_not_at_all(champions, registry, move, moved):
    second, third = registry.resolve("zh-hate"), add_version(champions)
    action = (lambda: champions.roll_back("zh-hate")) if move == "rollback" else lambda: champions.promote(third, "")
    seen = set()
    for writes in count():
        champions.hold(third, "Worse.")
        if not killed(action, registry.client, writes):
            break
        seen.add(tuple(rollbacks(champions)))
        champions.promote(second, "Again.")
    assert seen == {(2, 1), tuple(moved)}


def test_a_copied_version_is_its_own_and_outlives_its_original(registry):
    original = registry.resolve("zh-hate/1")
    registry.client.copy_model_version("models:/zh-hate/1", "staging")
    registry.client.delete_model_version("zh-hate", "1")
    copy = registry.resolve("staging/1")
    Bundle(registry.bundle_folder(copy)).verify()
    assert (copy.digest, copy.request) == (original.digest, replace(original.request, name="staging"))


def test_the_digest_follows_weights_and_thresholds_alone(registry, tmp_path):
    version = registry.resolve("zh-hate/1")
    bundle = Bundle(registry.bundle_folder(version))
    assert version.digest == bundle_digest(shutil.copytree(bundle.folder, tmp_path / "same"))
    with bundle.derive(tmp_path / "threshold") as copy:
        copy.manifest = replace(copy.manifest, thresholds=replace(copy.manifest.thresholds, post=0.123))
    with bundle.derive(tmp_path / "weights") as copy:
        (copy.folder / "model.safetensors").unlink()  # It is the original's file too.
        (copy.folder / "model.safetensors").write_bytes(b"other")
    assert len({version.digest, bundle_digest(tmp_path / "threshold"), bundle_digest(tmp_path / "weights")}) == 3


def test_a_champion_without_files_is_named_and_can_be_rolled_back(champions, registry):
    shutil.rmtree(registry.bundle_folder(registry.resolve("zh-hate")).parents[1])
    assert list(map(str, registry.champions())) == ["vi-spans/1", "zh-hate/2", "zh-quads/1"]
    with pytest.raises(UncloakError, match="files of zh-hate/2 are missing"):
        registry.bundle_folder(registry.resolve("zh-hate"))
    assert champions.roll_back("zh-hate").number == 1


def test_a_deleted_experiment_or_run_stops_nothing(registry):
    version, client = registry.resolve("zh-hate"), registry.client
    client.delete_experiment(registry.experiment_id())
    Bundle(registry.bundle_folder(registry.resolve("zh-hate"))).verify()
    with tracking.tracked_run(registry, "outside a flow"):
        mlflow.log_metric("posts", 1)
    with registry.reopen(version):
        tracking.log_outside_suite({"linear/report/sccd": {"auc": 0.75}})
    assert registry.metrics(version)["outside/linear/report/sccd/auc"] == 0.75

    client.delete_run(client.get_model_version("zh-hate", "2").run_id)
    with registry.reopen(version):
        assert mlflow.active_run().info.run_name == "zh-hate/2"


def test_an_artifact_store_without_its_library_is_refused_first(settings, monkeypatch):
    unpack("0.3.1", settings.home.root)  # Its database spares this test the making of one.
    registry = Registry(settings)
    registry.check_artifact_store()
    for scheme, module, package in (
        ("s3", "boto3", "boto3"),
        ("gs", "google.cloud.storage", "google-cloud-storage"),
        ("wasbs", "azure.storage.blob", "azure-storage-blob"),
    ):
        monkeypatch.setitem(sys.modules, module, None)
        registry.client.rename_experiment(registry.experiment_id(), f"before {scheme}")
        registry.client.create_experiment("uncloak", f"{scheme}://bucket.invalid/artifacts")
        with pytest.raises(UncloakError, match=f"{scheme}://.* pip install {package}"):
            registry.check_artifact_store()


def test_overrides_last_only_when_they_come_with_a_recipe(registry, settings):
    asked = request("zh-hate", "backbone", "epochs=7")
    (defined,) = plans_for(settings, **vars(asked))
    assert defined.request == asked and defined.recipe.stages[0].epochs == 7

    (once,) = plans_for(settings, None, None, asked.data, None, "zh-hate", ["epochs=1"])
    assert once.recipe.stages[0].epochs == 1
    assert once.parent is None
    assert once.request == replace(registry.resolve("zh-hate").request, data=asked.data)
