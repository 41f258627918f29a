"""What earlier releases really wrote still opens, and scores as it did. Only names that users rely on appear here."""

import mlflow
import pandas as pd
import pytest

from support.releases import RELEASES, differences, plain, recorded, summary, unpack
from uncloak.tasks.serving import load_predictor, predict_frame
from uncloak.warehouse.current import current_verdicts

MODELS = [(release, model) for release in RELEASES for model in recorded(release)["models"]]


@pytest.fixture(scope="module")
def homes(tmp_path_factory):
    return {release: unpack(release, tmp_path_factory.mktemp(release)) for release in RELEASES}


@pytest.fixture
def home(homes, release, monkeypatch):
    monkeypatch.setenv("UNCLOAK_HOME", str(homes[release]))
    monkeypatch.setenv("UNCLOAK_DEVICE", "cpu")
    monkeypatch.setenv("UNCLOAK_PRECISION", "fp32")
    return homes[release]


@pytest.mark.parametrize("release", RELEASES)
def test_the_verdicts_are_as_recorded_and_every_table_opens_whole(release, home):
    expected = recorded(release)
    verdicts = current_verdicts().collect().sort("post_id").to_dicts()
    assert differences(plain(verdicts), expected["verdicts"]) == []
    tables = {name: summary(home / "warehouse" / name) for name in expected["tables"]}
    assert differences(tables, expected["tables"]) == []


@pytest.mark.parametrize(("release", "model"), MODELS)
def test_a_version_scores_as_recorded(release, model, home, monkeypatch):
    expected = recorded(release)["models"][model]
    probes = pd.DataFrame(expected["probes"])
    served = mlflow.pyfunc.load_model(str(home / expected["folder"])).predict(probes)
    assert differences(plain(served.to_dict("records")), expected["output"]) == []

    monkeypatch.setenv("UNCLOAK_FAST_TIER", "off")
    full = predict_frame(load_predictor(str(home / expected["bundle"])), probes)
    assert differences(plain(full.to_dict("records")), expected.get("without_fast_tier", expected["output"])) == []
