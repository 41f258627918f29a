"""A trained model as a folder that loads offline and without pickle."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from uncloak.models.encoder import Encoder
from uncloak.models.families import FAMILIES
from uncloak.models.family import Family
from uncloak.models.hardware import Hardware, keep_freed_memory
from uncloak.models.job import Lineage
from uncloak.models.metrics import Metrics
from uncloak.models.recipe import Recipe
from uncloak.models.recipe_files import recipe_from
from uncloak.models.scorer import Scorer, Thresholds
from uncloak.warehouse.atomic import atomic
from uncloak.warehouse.errors import UncloakError, first_line
from uncloak.warehouse.fingerprint import file_sha256

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Manifest:
    thresholds: Thresholds
    metrics: dict[str, Metrics]
    curve: list[Metrics]
    hardware: str
    lineage: Lineage
    files: dict[str, str]
    format_version: int = FORMAT_VERSION


class Bundle:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.featurizer = folder / "featurizer"
        self.sides = folder / "sides.parquet"
        """Which text keys were on which side of the split."""
        self._weights = folder / "model.safetensors"
        self._recipe = folder / "recipe.json"
        self._manifest = folder / "manifest.json"

    def save_model(self, model: Family) -> None:
        model.encoder.backbone.config.save_pretrained(self.folder)
        save_file({name: weight.cpu().contiguous() for name, weight in model.state_dict().items()}, self._weights)
        self._recipe.write_text(json.dumps(asdict(model.recipe), indent=2))
        self._weights.chmod(self._recipe.stat().st_mode)  # safetensors ignores the umask.

    def seal(self, manifest: Manifest) -> None:
        self._manifest.write_text(json.dumps(asdict(manifest), indent=2))

    @contextmanager
    def derive(self, out: Path) -> Iterator["Bundle"]:
        """A copy whose files and `manifest` the block may change. It is sealed again and appears at `out`."""
        self.verify()
        with atomic(out) as draft:
            copy = Bundle(shutil.copytree(self.folder, draft))
            yield copy
            copy.seal(replace(copy.manifest, files=copy.checksums()))

    def checksums(self) -> dict[str, str]:
        files = (path for path in sorted(self.folder.rglob("*")) if path.is_file() and path != self._manifest)
        return {path.relative_to(self.folder).as_posix(): file_sha256(path) for path in files}

    def verify(self) -> None:
        expected, found = self.manifest.files, self.checksums()
        if damaged := [name for name, checksum in expected.items() if found.get(name) != checksum]:
            raise UncloakError(f"The bundle {self.folder} is damaged: {damaged[0]} is missing or has changed.")

    @cached_property
    def recipe(self) -> Recipe:
        return recipe_from(json.loads(self._recipe.read_bytes()))

    @cached_property
    def manifest(self) -> Manifest:
        try:
            found = json.loads(self._manifest.read_bytes())
        except (OSError, ValueError) as error:
            raise UncloakError(f"{self.folder} is not a whole bundle: {first_line(error)}") from error
        if found.get("format_version") != FORMAT_VERSION:
            raise UncloakError(f"{self.folder} is not a bundle of format {FORMAT_VERSION}. Upgrade uncloak.")
        return Manifest(
            **found | {"thresholds": Thresholds(**found["thresholds"]), "lineage": Lineage(**found["lineage"])}
        )

    def scorer(self, hardware: Hardware) -> Scorer:
        keep_freed_memory()
        model = FAMILIES[self.recipe.family](self.recipe, Encoder.without_weights(self.folder))
        try:
            model.load_state_dict(load_file(self._weights), assign=True)
        except (OSError, SafetensorError) as error:
            raise UncloakError(f"Cannot read the weights in {self.folder}: {first_line(error)}") from error
        if hardware.precision == "bf16":
            model.encoder.layers.to(torch.bfloat16)
        return Scorer(model.requires_grad_(False).to(hardware.device), hardware)
