"""Opens the MLflow store, and brings what older releases wrote there up to date."""

import logging
import os
from importlib import import_module
from urllib.parse import urlsplit

import mlflow
from mlflow import MlflowClient
from mlflow.entities import LifecycleStage

from uncloak.tasks.registry.relocate import EXPERIMENT, relocate_store
from uncloak.tasks.servers.environment import embedded_mlflow_uri
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.storage.locks import waiting_lock

log = logging.getLogger(__name__)

PROMOTION = "promotion"
"""A version's tag: why it was promoted or held back."""
HISTORY = "champions"
"""A registered model's tag: the numbers of its champions, oldest first. A rollback takes off the last."""
_UPGRADED = "uncloak.upgraded"
"""The experiment's tag: nothing in this store is left to upgrade."""

_CLIENT_LIBRARIES = {
    "s3": ("boto3", "boto3"),
    "gs": ("google.cloud.storage", "google-cloud-storage"),
    "wasbs": ("azure.storage.blob", "azure-storage-blob azure-identity"),
    "abfss": ("azure.storage.filedatalake", "azure-storage-file-datalake azure-identity"),
}
"""By the scheme of an artifact store: the module that MLflow imports for it, and the packages to install."""


def open_store(settings: Settings) -> MlflowClient:
    """A client of the server at `MLFLOW_TRACKING_URI`, or else of the home's embedded store.

    That store also becomes the one of MLflow's own functions, such as `mlflow.log_metric`.
    """
    chosen = os.environ.get("MLFLOW_TRACKING_URI")
    uri = chosen or embedded_mlflow_uri(settings)
    with waiting_lock(settings.home.mlflow / "setup.lock"):  # Two first runs must not both create the schema.
        relocate_store(settings.home)
        mlflow.set_tracking_uri(uri)
        if not chosen:  # MLflow has set it. Left so, it would send this process's work in another home to this one.
            os.environ.pop("MLFLOW_TRACKING_URI", None)
        client = MlflowClient(uri)
        experiment = client.get_experiment_by_name(EXPERIMENT)
        if experiment and _UPGRADED not in experiment.tags:
            _record_champions_of_0_1(client)
            client.set_experiment_tag(open_experiment(client, EXPERIMENT, settings), _UPGRADED, "1")
    return client


def open_experiment(client: MlflowClient, name: str, settings: Settings) -> str:
    """The id of an experiment, which is made if it is missing and restored if it was deleted."""
    experiment = client.get_experiment_by_name(name)
    if not experiment:
        embedded = client.tracking_uri == embedded_mlflow_uri(settings)
        opens_on_runs = {"mlflow.experimentKind": "custom_model_development"}  # Not the UI's view for LLM traces.
        artifacts = settings.home.mlflow_artifacts.as_uri() if embedded else None
        return client.create_experiment(name, artifacts, opens_on_runs | {_UPGRADED: "1"})
    if experiment.lifecycle_stage == LifecycleStage.DELETED:
        # A deleted experiment keeps its name, and `mlflow gc` would take the champions' files with it.
        log.warning("The MLflow experiment %r was deleted. It is restored, because uncloak needs it.", name)
        client.restore_experiment(experiment.experiment_id)
    return experiment.experiment_id


def check_client_library(location: str) -> None:
    """Fail if the artifact store at this URI needs a package that is not installed. It contacts nobody."""
    scheme = urlsplit(location).scheme
    if scheme in _CLIENT_LIBRARIES:
        module, packages = _CLIENT_LIBRARIES[scheme]
        try:
            import_module(module)
        except ImportError as error:
            raise UncloakError(
                f"MLflow keeps its artifacts at {scheme}://, which needs a client library: pip install {packages}"
            ) from error


def _record_champions_of_0_1(client: MlflowClient) -> None:
    """Release 0.1.0 kept no history and had no promotion check: each of its versions was champion in its turn."""
    numbers: dict[str, list[int]] = {}
    for version in client.search_model_versions("tag.request LIKE '%recipe%'"):
        if PROMOTION not in version.tags:
            numbers.setdefault(version.name, []).append(int(version.version))
    for name, champions in numbers.items():
        if HISTORY not in client.get_registered_model(name).tags:
            client.set_registered_model_tag(name, HISTORY, " ".join(map(str, sorted(champions))))
