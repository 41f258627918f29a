"""Finds and fetches registered models."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import mlflow
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException
from mlflow.models import Model
from mlflow.utils.file_utils import local_file_uri_to_path
from mlflow.utils.uri import is_local_uri

from uncloak.tasks.request import Request
from uncloak.tasks.servers.environment import embedded_mlflow_uri
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.storage.atomic import atomic
from uncloak.warehouse.storage.locks import waiting_lock

CHAMPION, CHALLENGER = "champion", "challenger"
EXPERIMENT = "uncloak"
_ABSENT = ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE")


@dataclass(frozen=True)
class Version:
    name: str
    number: int
    languages: tuple[str, ...]
    reads_bio: bool
    source: str
    request: Request

    @classmethod
    def of(cls, version: ModelVersion) -> Self:
        if "request" not in version.tags:
            raise UncloakError(f"{version.name}/{version.version} was not registered by uncloak.")
        request = Request(**json.loads(version.tags["request"]))
        languages, reads_bio = tuple(version.tags["lang"].split(",")), version.tags.get("reads") == "text,bio"
        return cls(version.name, int(version.version), languages, reads_bio, str(version.source), request)

    def __str__(self) -> str:
        return f"{self.name}/{self.number}"


class Registry:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        uri = os.environ.get("MLFLOW_TRACKING_URI") or embedded_mlflow_uri(settings)
        self._embedded = uri == embedded_mlflow_uri(settings)
        with waiting_lock(settings.home.mlflow / "setup.lock"):  # Two first runs must not both create the schema.
            mlflow.set_tracking_uri(uri)
            self.client = mlflow.MlflowClient(uri)

    def experiment_id(self) -> str:
        if experiment := self.client.get_experiment_by_name(EXPERIMENT):
            return experiment.experiment_id
        artifacts = (self._settings.home.mlflow_artifacts).as_uri() if self._embedded else None
        opens_on_runs = {"mlflow.experimentKind": "custom_model_development"}  # Not the UI's view for LLM traces.
        return self.client.create_experiment(EXPERIMENT, artifacts, opens_on_runs)

    def resolve(self, model: str) -> Version:
        """`name` (its champion), `name@alias` or `name/3`."""
        if version := self.find(model):
            return version
        known = ", ".join(registered.name for registered in self.client.search_registered_models()) or "none yet"
        raise UncloakError(f"No model {model!r} is registered, or it has no champion yet. Registered: {known}.")

    def find(self, model: str) -> Version | None:
        if not (parts := re.fullmatch(r"([^@/]+)(?:@([\w-]+)|/(\d+))?", model)):
            raise UncloakError(f"{model!r} is not of the form NAME, NAME@ALIAS or NAME/VERSION.")
        name, alias, number = parts.groups()
        try:
            if number:
                return Version.of(self.client.get_model_version(name, number))
            return Version.of(self.client.get_model_version_by_alias(name, alias or CHAMPION))
        except MlflowException as error:
            if error.error_code in _ABSENT:
                return None
            raise

    def champions(self) -> list[Version]:
        """Of the models in production."""
        return list({str(v): v for v in map(self.find, self._settings.models) if v}.values())

    def tags(self, version: Version) -> dict[str, str]:
        return self.client.get_model_version(version.name, str(version.number)).tags

    def tag(self, version: Version, tags: Mapping[str, str]) -> None:
        for key, value in tags.items():
            self.client.set_model_version_tag(version.name, str(version.number), key, value)

    def metrics(self, version: Version) -> dict[str, float]:
        """Those of the run that made it, such as `validation_post_recall`."""
        run_id = self.client.get_model_version(version.name, str(version.number)).run_id
        return self.client.get_run(run_id).data.metrics if run_id else {}

    def bundle_folder(self, version: Version) -> Path:
        """Read in place from a local store; downloaded once from a remote one."""
        model_id = version.source.removeprefix("models:/")
        location = self.client.get_logged_model(model_id).artifact_location
        if is_local_uri(location, is_tracking_or_registry_uri=False):
            folder = Path(local_file_uri_to_path(location))
        elif not (folder := self._settings.home.model_cache / model_id).exists():
            with atomic(folder) as draft:
                mlflow.artifacts.download_artifacts(version.source, dst_path=str(draft))
        return folder / Model.load(folder).flavors["python_function"]["artifacts"]["bundle"]["path"]
