import logging
import os
import sys
import tempfile
from unittest.mock import patch

from uncloak.tasks.servers.environment import configure
from uncloak.tasks.servers.process import tune_garbage_collector
from uncloak.warehouse.settings import Settings

# Prefect and MLflow read the environment on import, so it is cleaned before anything else loads.
for variable in [name for name in os.environ if name.startswith(("UNCLOAK_", "PREFECT_", "MLFLOW_"))]:
    del os.environ[variable]
CLEAN_ENVIRONMENT = dict(os.environ, PREFECT_PROFILES_PATH=os.devnull, HF_HUB_OFFLINE="1", OMP_NUM_THREADS="1")
CLEAN_ENVIRONMENT["UNCLOAK_BUILT_IN"] = "off"  # A fresh home has no champion, unless a test names a folder here.
_BASE = tempfile.TemporaryDirectory(prefix="uncloak-tests-")
os.environ.update(CLEAN_ENVIRONMENT, UNCLOAK_HOME=_BASE.name)
configure(Settings.from_env())
tune_garbage_collector()

import httpx  # noqa: E402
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
    """The API's address. It is the temporary server of a command, shared by all tests."""
    api = os.environ["PREFECT_API_URL"]
    httpx.get(f"{api}/health", timeout=240).raise_for_status()
    return api


@pytest.fixture(autouse=True)
def _undo_a_commands_logging():
    """A command that ran in this process must not keep later tests' log lines from pytest."""
    logger = logging.getLogger("uncloak")
    yield
    logger.handlers = [handler for handler in logger.handlers if type(handler) is not logging.StreamHandler]
    logger.propagate = True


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


@pytest.fixture
def uncloak(capsys):
    """Runs a command through the real command line, in this process, and returns all that it printed."""
    from uncloak.flows.cli import main

    logger = logging.getLogger("uncloak")

    def run(*arguments, fails=False):
        capsys.readouterr()
        command = ["uncloak", *map(str, arguments)]
        with (
            patch.multiple(sys, argv=command, stdout=sys.stdout, stderr=sys.stderr),
            patch.dict(os.environ),
            patch.object(logger, "handlers", list(logger.handlers)),
        ):
            with pytest.raises(SystemExit) as ending:
                main()
            if isinstance(ending.value.code, str):  # Python prints it as the process ends.
                print(ending.value.code, file=sys.stderr)
        output, log = capsys.readouterr()
        assert bool(ending.value.code) == fails, log + output
        return log + output

    return run
