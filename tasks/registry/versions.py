"""Finds and fetches registered models."""

import json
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

from uncloak.tasks.registry.relocate import EXPERIMENT
from uncloak.tasks.registry.shared_weights import share_weights
from uncloak.tasks.registry.store import check_client_library, open_experiment, open_store
from uncloak.tasks.request import Request
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.fingerprint import fingerprint
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.storage.atomic import atomic

CHAMPION, CHALLENGER = "champion", "challenger"
_ABSENT = ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE")


@dataclass(frozen=True)
class Version:
    """One version of a registered model."""

    name: str
    number: int
    languages: tuple[str, ...]
    reads_bio: bool
    source: str
    """The URI of its files."""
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
        self.settings = settings
        self.client = open_store(settings)

    def experiment_id(self, name: str = EXPERIMENT) -> str:
        """The id of the experiment that uncloak's runs go to."""
        return open_experiment(self.client, name, self.settings)

    def check_artifact_store(self) -> None:
        """Fail if artifacts cannot be logged for want of a package. Call it before long work."""
        check_client_library(self.client.get_experiment(self.experiment_id()).artifact_location)

    def resolve(self, model: str) -> Version:
        """The version called `name` (its champion), `name@alias` or `name/3`."""
        if version := self.find(model):
            return version
        raise self.not_registered(model)

    def not_registered(self, model: str) -> UncloakError:
        """The error for a model that cannot be found. It names those that can."""
        known = ", ".join(registered.name for registered in self.client.search_registered_models()) or "none yet"
        return UncloakError(f"No model {model!r} is registered, or it has no champion yet. Registered: {known}.")

    def find(self, model: str) -> Version | None:
        """The version that `resolve` would give, or None if there is none."""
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
        """The versions in production: those that `UNCLOAK_MODELS` names and that exist, each once."""
        found = (self.find(model) for model in self.settings.models)
        return list({str(version): version for version in found if version}.values())

    def select(self, name: str | None) -> list[Version]:
        """The model called `name`, or without a name the champions."""
        return [self.resolve(name)] if name else self.champions()

    def tags(self, version: Version) -> dict[str, str]:
        """A version's tags."""
        return self.client.get_model_version(version.name, str(version.number)).tags

    def tag(self, version: Version, tags: Mapping[str, str]) -> None:
        """Set tags on a version."""
        for key, value in tags.items():
            self.client.set_model_version_tag(version.name, str(version.number), key, value)

    def metrics(self, version: Version) -> dict[str, float]:
        """The metrics of the run that made a version, such as `validation_post_recall`."""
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
        self.check_artifact_store()
        mlflow.set_experiment(experiment_id=self.experiment_id())
        return mlflow.start_run(run_id, run_name=name)

    def bundle_folder(self, version: Version) -> Path:
        """The folder of a version's bundle: in place in a local store, or downloaded once from a remote one."""
        folder = self._model_folder(version.source)
        try:
            return _bundle_in(folder)
        except (MlflowException, OSError) as error:
            raise UncloakError(f"The files of {version} are missing from {folder}. Restore them.") from error

    def source(self, stored: ModelVersion) -> str:
        """The URI of a version's files. Its own `source` names another version or a logged model, which may be gone."""
        return self.client.get_model_version_download_uri(stored.name, stored.version)

    def download_folder(self, source: str) -> Path:
        """Where the files at a remote URI are kept."""
        return self.settings.home.model_cache / fingerprint(source)

    def _model_folder(self, source: str) -> Path:
        if is_local_uri(source, is_tracking_or_registry_uri=False):
            return Path(local_file_uri_to_path(source))
        folder = self.download_folder(source)
        if not folder.exists():
            check_client_library(source)
            with atomic(folder) as draft:
                mlflow.artifacts.download_artifacts(source, dst_path=str(draft))
            share_weights(self.settings.home)
        return folder

    def _version(self, stored: ModelVersion) -> Version:
        if "request" not in stored.tags:
            raise UncloakError(f"{stored.name}/{stored.version} was not registered by uncloak.")
        source = self.source(stored)
        return Version(
            name=stored.name,
            number=int(stored.version),
            languages=tuple(stored.tags["lang"].split(",")),
            reads_bio=stored.tags.get("reads") == "text,bio",
            source=source,
            # A copy that MLflow's `copy_model_version` made has the tags of its original, but is retrained as itself.
            request=Request(**json.loads(stored.tags["request"]) | {"name": stored.name}),
            digest=stored.tags.get("digest") or self._untagged_digest(source),
        )

    def _untagged_digest(self, source: str) -> str:
        folder = self._model_folder(source)
        try:
            return bundle_digest(_bundle_in(folder))
        except (MlflowException, OSError, ValueError):
            return fingerprint(source)  # It cannot score, but it can be rolled back, and the other models go on.


def _bundle_in(model_folder: Path) -> Path:
    return model_folder / Model.load(model_folder).flavors["python_function"]["artifacts"]["bundle"]["path"]
