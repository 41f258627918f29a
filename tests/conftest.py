import os
import tempfile

from uncloak.tasks.servers.environment import configure
from uncloak.warehouse.settings import Settings

# Prefect and MLflow read the environment on import, so it is cleaned before anything else loads.
for variable in [name for name in os.environ if name.startswith(("UNCLOAK_", "PREFECT_", "MLFLOW_"))]:
    del os.environ[variable]
CLEAN_ENVIRONMENT = dict(os.environ, HF_HUB_OFFLINE="1", OMP_NUM_THREADS="1")
_BASE = tempfile.TemporaryDirectory(prefix="uncloak-tests-")
os.environ.update(CLEAN_ENVIRONMENT, UNCLOAK_HOME=_BASE.name)
configure(Settings.from_env())

import hypothesis  # noqa: E402
import pytest  # noqa: E402

from uncloak.warehouse.storage.store import Warehouse  # noqa: E402

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    """Folders of tiny backbones, by format."""
    import torch  # Tests that need no model are spared the slow imports.

    from support import backbones

    folders = {}
    for build in (backbones.bert, backbones.distilbert, backbones.xlm_roberta, backbones.phobert):
        torch.manual_seed(0)
        build(folder := tmp_path_factory.mktemp(build.__name__))
        folders[build.__name__] = str(folder)
    return folders


@pytest.fixture(scope="session")
def prefect():
    from prefect.testing.utilities import prefect_test_harness

    with prefect_test_harness(server_startup_timeout=180):
        yield


@pytest.fixture
def settings(tmp_path, monkeypatch):
    """A home of the test's own."""
    monkeypatch.setenv("UNCLOAK_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "")
    return Settings.from_env()


@pytest.fixture
def warehouse(settings):
    return Warehouse(settings.home)


@pytest.fixture
def environment(settings):
    """For running commands as a user would."""
    return CLEAN_ENVIRONMENT | {"UNCLOAK_HOME": str(settings.home.root)}
