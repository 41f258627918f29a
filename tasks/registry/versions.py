"""Finds and fetches registered models."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import mlflow
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException
from mlflow.models import Model
from mlflow.utils.file_utils import local_file_uri_to_path
from mlflow.utils.uri import is_local_uri

from uncloak.tasks.request import Request
from uncloak.tasks.servers.environment import embedded_mlflow_uri
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.fingerprint import fingerprint
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.storage.atomic import atomic
from uncloak.warehouse.storage.locks import waiting_lock

CHAMPION, CHALLENGER = "champion", "challenger"
EXPERIMENT = "uncloak"
_ABSENT = ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE")


@dataclass(frozen=True)
class Version:
    """One version of a registered model."""

    name: str
    number: int
    languages: tuple[str, ...]
    reads_bio: bool
    source: str
    """The logged model that holds its bundle, as `models:/ID`."""
    request: Request
    """What a retraining without a recipe repeats."""
    digest: str
    """A fingerprint of all that decides its output. Unlike the number, it means the same in every registry."""

    def __str__(self) -> str:
        return f"{self.name}/{self.number}"


def bundle_digest(folder: Path) -> str:
    """A fingerprint of a bundle's weights, featurizer files, thresholds and fast tier.

    It is taken from the manifest as stored, so that no upgrade of uncloak changes it.
    """
    manifest = json.loads((folder / "manifest.json").read_bytes())
    return fingerprint(manifest["files"], manifest["thresholds"], manifest.get("fast_tier"))


class Registry:
    """The model registry: the home's embedded MLflow store, or the server at `MLFLOW_TRACKING_URI`."""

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
                return self._version(self.client.get_model_version(name, number))
            return self._version(self.client.get_model_version_by_alias(name, alias or CHAMPION))
        except MlflowException as error:
            if error.error_code in _ABSENT:
                return None
            raise

    def champions(self) -> list[Version]:
        """Of the models in production."""
        return list({str(v): v for v in map(self.find, self._settings.models) if v}.values())

    def select(self, name: str | None) -> list[Version]:
        """The model called `name`, or without a name the champions."""
        return [self.resolve(name)] if name else self.champions()

    def tags(self, version: Version) -> dict[str, str]:
        return self.client.get_model_version(version.name, str(version.number)).tags

    def tag(self, version: Version, tags: Mapping[str, str]) -> None:
        for key, value in tags.items():
            self.client.set_model_version_tag(version.name, str(version.number), key, value)

    def metrics(self, version: Version) -> dict[str, float]:
        """Those of the run that made it, such as `validation_post_recall`."""
        run_id = self.client.get_model_version(version.name, str(version.number)).run_id
        return self.client.get_run(run_id).data.metrics if run_id else {}

    @contextmanager
    def reopen(self, version: Version) -> Iterator[None]:
        """Make the run that made a version the active one. If that run was deleted, a new one takes its place."""
        run_id = self.client.get_model_version(version.name, str(version.number)).run_id
        with self.run(run_id) if self.has_run(run_id) else self.run(name=str(version)):
            yield

    def has_run(self, run_id: str | None) -> bool:
        """Whether a run exists in the experiment, and was not deleted."""
        return bool(run_id and self.client.search_runs([self.experiment_id()], f"run_id = '{run_id}'"))

    def run(self, run_id: str | None = None, name: str | None = None) -> mlflow.ActiveRun:
        """Start a run in the experiment, or resume one. Use it in a `with` statement."""
        mlflow.set_experiment(experiment_id=self.experiment_id())
        return mlflow.start_run(run_id, run_name=name)

    def bundle_folder(self, version: Version) -> Path:
        """The folder of a version's bundle: in place in a local store, or downloaded once from a remote one."""
        return self._bundle_folder(version.source)

    def _bundle_folder(self, source: str) -> Path:
        model_id = source.removeprefix("models:/")
        location = self.client.get_logged_model(model_id).artifact_location
        if is_local_uri(location, is_tracking_or_registry_uri=False):
            folder = Path(local_file_uri_to_path(location))
        elif not (folder := self._settings.home.model_cache / model_id).exists():
            with atomic(folder) as draft:
                mlflow.artifacts.download_artifacts(source, dst_path=str(draft))
        return folder / Model.load(folder).flavors["python_function"]["artifacts"]["bundle"]["path"]

    def _version(self, stored: ModelVersion) -> Version:
        if "request" not in stored.tags:
            raise UncloakError(f"{stored.name}/{stored.version} was not registered by uncloak.")
        source = str(stored.source)
        while copied := re.fullmatch(r"models:/([^/]+)/(\d+)", source):  # Made by MLflow's `copy_model_version`.
            source = str(self.client.get_model_version(*copied.groups()).source)
        return Version(
            name=stored.name,
            number=int(stored.version),
            languages=tuple(stored.tags["lang"].split(",")),
            reads_bio=stored.tags.get("reads") == "text,bio",
            source=source,
            request=Request(**json.loads(stored.tags["request"])),
            digest=stored.tags.get("digest") or bundle_digest(self._bundle_folder(source)),
        )
