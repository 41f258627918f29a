"""A trained model as a folder that loads offline and without pickle."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from uncloak.models.encoders.backbone import Encoder
from uncloak.models.families.base import Family
from uncloak.models.families.registry import FAMILIES, student_of
from uncloak.models.hardware import Hardware, keep_freed_memory
from uncloak.models.job import Lineage
from uncloak.models.metrics.measures import Metrics
from uncloak.models.recipes.load import recipe_from
from uncloak.models.recipes.schema import Recipe
from uncloak.models.scoring.cascade import Cascade, FastTier
from uncloak.models.scoring.scorer import Scorer
from uncloak.models.thresholds import Thresholds
from uncloak.warehouse.errors import UncloakError, first_line
from uncloak.warehouse.fingerprint import file_sha256
from uncloak.warehouse.storage.atomic import atomic

FORMAT_VERSION = 3
"""Each format only adds to the one before."""


@dataclass(frozen=True)
class Manifest:
    thresholds: Thresholds
    metrics: dict[str, Metrics]
    curve: list[Metrics]
    hardware: str
    lineage: Lineage
    files: dict[str, str]
    fast_tier: FastTier | None = None
    fast_tier_gate: Metrics = field(default_factory=dict)
    reliability: dict[str, list[Metrics]] = field(default_factory=dict)
    robustness: dict[str, dict[str, Metrics]] = field(default_factory=dict)
    format_version: int = FORMAT_VERSION


class Bundle:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.featurizer = folder / "featurizer"
        self.splits = folder / "sides.parquet"
        """Which text keys were on which side of the split."""
        self._weights = folder / "model.safetensors"
        self._student = folder / "student.safetensors"
        self._recipe = folder / "recipe.json"
        self._manifest = folder / "manifest.json"

    def save_model(self, model: Family) -> None:
        assert isinstance(model.encoder, Encoder)
        model.encoder.backbone.config.save_pretrained(self.folder)
        self._recipe.write_text(json.dumps(asdict(model.recipe), indent=2))
        self._save(model, self._weights)

    def save_student(self, student: Family) -> None:
        self._save(student, self._student)

    def drop_student(self) -> None:
        self._student.unlink()

    def _save(self, model: Family, path: Path) -> None:
        save_file({name: weight.cpu().contiguous() for name, weight in model.state_dict().items()}, path)
        path.chmod(self._recipe.stat().st_mode)  # safetensors ignores the umask.

    def seal(self, manifest: Manifest) -> None:
        self._manifest.write_text(json.dumps(asdict(manifest), indent=2))

    @contextmanager
    def derive(self, out: Path) -> Iterator["Bundle"]:
        """A copy whose files and `manifest` the block may change. It is sealed again and appears at `out`."""
        self.verify()
        with atomic(out) as draft:
            copy = Bundle(shutil.copytree(self.folder, draft))
            yield copy
            copy.seal(replace(copy.manifest, files=copy.checksums(), format_version=FORMAT_VERSION))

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
        if found.get("format_version") not in range(1, FORMAT_VERSION + 1):
            raise UncloakError(f"{self.folder} is not a bundle of format {FORMAT_VERSION} or earlier. Upgrade uncloak.")
        typed = {"thresholds": Thresholds, "lineage": Lineage, "fast_tier": FastTier}
        return Manifest(**found | {key: kind(**found[key]) for key, kind in typed.items() if found.get(key)})

    def scorer(self, hardware: Hardware) -> Scorer:
        """The full model."""
        keep_freed_memory()
        model = FAMILIES[self.recipe.family](self.recipe, Encoder.without_weights(self.folder))
        self._load(model, self._weights, hardware)
        for encoder in model.children():
            if isinstance(encoder, Encoder) and hardware.precision != "fp32":
                encoder.quantize(hardware.precision)
        return Scorer(model, hardware)

    def cascade(self, hardware: Hardware, fast_tier: bool = True) -> Cascade:
        full, tier = self.scorer(hardware), self.manifest.fast_tier
        if not (fast_tier and tier):
            return Cascade(full, self.manifest.thresholds)
        return Cascade(full, self.manifest.thresholds, (self.student(full), tier))

    def student(self, full: Scorer) -> Scorer:
        self._load(model := student_of(full.model), self._student, full.hardware)
        model.encoder.quantize(full.hardware.precision)
        return Scorer(model, full.hardware)

    def _load(self, model: Family, path: Path, hardware: Hardware) -> None:
        try:
            model.load_state_dict(load_file(path), assign=True)
        except (OSError, SafetensorError) as error:
            raise UncloakError(f"Cannot read the weights in {self.folder}: {first_line(error)}") from error
        model.requires_grad_(False).eval().to(hardware.device)
