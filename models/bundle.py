"""A trained model as a folder that loads offline and without pickle."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import nn

from uncloak.models.encoders.backbone import Encoder
from uncloak.models.encoders.int8.check import Int8Error
from uncloak.models.encoders.student import StudentEncoder
from uncloak.models.families.base import AnyEncoder, Family
from uncloak.models.families.registry import FAMILIES, student_of
from uncloak.models.hardware import Hardware
from uncloak.models.job import Lineage
from uncloak.models.metrics.measures import Metrics
from uncloak.models.recipes.load import recipe_from
from uncloak.models.recipes.schema import Recipe
from uncloak.models.scoring.blend import full_model
from uncloak.models.scoring.cascade import Cascade, FastTier
from uncloak.models.scoring.scorer import Scorer
from uncloak.models.thresholds import Thresholds
from uncloak.warehouse.errors import UncloakError, first_line
from uncloak.warehouse.fingerprint import file_sha256
from uncloak.warehouse.storage.atomic import atomic

FORMAT_VERSION = 5
"""Each format only adds to the one before."""
WEIGHTS_SUFFIX = ".safetensors"


@dataclass(frozen=True)
class Manifest:
    """A bundle's record: its thresholds, its figures, its origin and the checksums of its files."""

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


def _upgrade(manifest: dict[str, Any]) -> None:
    """Bring a stored manifest to the current format, in place. A key that was only added has a default instead.

    The steps go by what is there, because a bundle that is derived from an old one is sealed with a later number.
    """
    if tier := manifest.get("fast_tier"):
        if tier.get("item_margin") is None:  # Format 2 holds spans and quadruples to the post's margins.
            tier.update(item_margin=tier["flagged_margin"], clear_item_margin=tier["clear_margin"])
        tier.setdefault("clear_item_margin", tier["item_margin"])  # Format 3 has one margin for both.


def _share_or_copy(source: str, target: str) -> None:
    """Make a hard link to a file of weights, which can take a gigabyte, and a copy of any other."""
    if source.endswith(WEIGHTS_SUFFIX):
        with suppress(OSError):  # Another file system, or one without links.
            os.link(source, target)
            return
    shutil.copy2(source, target)


class Bundle:
    """The folder of a trained model: weights, recipe, featurizer and manifest."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.featurizer = folder / "featurizer"
        self.splits = folder / "sides.parquet"
        """The split that each text key was in."""
        self._weights = folder / "model.safetensors"
        self._student = folder / "student.safetensors"
        self._recipe = folder / "recipe.json"
        self._manifest = folder / "manifest.json"

    def save_model(self, model: Family) -> None:
        """Write the full model's weights, its recipe and its backbone's configuration."""
        assert isinstance(model.encoder, Encoder)
        model.encoder.backbone.config.save_pretrained(self.folder)
        self.save_recipe(model.recipe)
        self._save(model, self._weights)

    def take_model(self, other: "Bundle", recipe: Recipe) -> None:
        """As `save_model`, with the large network of another bundle. The two share its file."""
        self.folder.mkdir()
        for name in (other._weights.name, "config.json"):
            _share_or_copy(str(other.folder / name), str(self.folder / name))
        self.save_recipe(recipe)

    def save_recipe(self, recipe: Recipe) -> None:
        """Write the recipe."""
        self._recipe.write_text(json.dumps(asdict(recipe), indent=2))

    def save_student(self, student: Family) -> None:
        """Write the fast tier's weights."""
        self._save(student, self._student)

    def save_student_alone(self, student: Family, recipe: Recipe) -> None:
        """Write the recipe and the weights, in half precision, of a student that needs no full model."""
        self.folder.mkdir()
        self.save_recipe(recipe)
        self._save(student.half(), self._student)

    @property
    def is_student_alone(self) -> bool:
        """Whether the bundle has no full model, as the built-in ones and their derived versions."""
        return self._student.exists() and not self._weights.exists()

    def drop_student(self) -> None:
        """Delete the fast tier's weights."""
        self._student.unlink()

    def _save(self, model: Family, path: Path) -> None:
        path.unlink(missing_ok=True)  # Another bundle may share the file.
        save_file({name: weight.cpu().contiguous() for name, weight in model.state_dict().items()}, path)
        path.chmod(self._recipe.stat().st_mode)  # safetensors ignores the umask.

    def seal(self, manifest: Manifest) -> None:
        """Write the manifest, which makes the bundle whole."""
        self._manifest.write_text(json.dumps(asdict(manifest), indent=2))

    def copy(self, folder: Path) -> "Bundle":
        """A copy that shares the files of the weights where it can. Replace such a file, and never write into it."""
        return Bundle(shutil.copytree(self.folder, folder, copy_function=_share_or_copy))

    @contextmanager
    def derive(self, out: Path) -> Iterator["Bundle"]:
        """A `copy` whose files and `manifest` the block may change. It is sealed again and appears at `out`."""
        self.verify()
        with atomic(out) as draft:
            copy = self.copy(draft)
            yield copy
            copy.seal(replace(copy.manifest, files=copy.checksums(), format_version=FORMAT_VERSION))

    def checksums(self) -> dict[str, str]:
        """The SHA-256 of each file but the manifest, by its path in the bundle."""
        files = (path for path in sorted(self.folder.rglob("*")) if path.is_file() and path != self._manifest)
        return {path.relative_to(self.folder).as_posix(): file_sha256(path) for path in files}

    def verify(self) -> None:
        """Raise unless each file is as the manifest records it."""
        expected, found = self.manifest.files, self.checksums()
        if damaged := [name for name, checksum in expected.items() if found.get(name) != checksum]:
            raise UncloakError(f"The bundle {self.folder} is damaged: {damaged[0]} is missing or has changed.")

    @cached_property
    def recipe(self) -> Recipe:
        """The recipe that the model was trained with."""
        return recipe_from(json.loads(self._recipe.read_bytes()))

    @cached_property
    def manifest(self) -> Manifest:
        """The manifest, in the form of the current format."""
        try:
            found = json.loads(self._manifest.read_bytes())
        except (OSError, ValueError) as error:
            raise UncloakError(f"{self.folder} is not a whole bundle: {first_line(error)}") from error
        if found.get("format_version") not in range(1, FORMAT_VERSION + 1):
            raise UncloakError(f"{self.folder} is not a bundle of format {FORMAT_VERSION} or earlier. Upgrade uncloak.")
        _upgrade(found)
        typed = {"thresholds": Thresholds, "lineage": Lineage, "fast_tier": FastTier}
        return Manifest(**found | {key: kind(**found[key]) for key, kind in typed.items() if found.get(key)})

    @property
    def languages(self) -> list[str]:
        """The languages of the posts that the model reads."""
        return self.manifest.lineage.languages or [self.recipe.lang]

    def scorer(self, hardware: Hardware) -> Scorer:
        """The large network, or the student if that is all there is."""
        return self._load(*self._architecture(self.recipe), hardware)

    def trainable(self, recipe: Recipe) -> Family:
        """The network of `scorer` with a copy of its weights, to be trained further as `recipe` says."""
        model, weights = self._architecture(recipe)
        model.load_state_dict(load_file(weights))
        return model

    def _architecture(self, recipe: Recipe) -> tuple[Family, Path]:
        """The network without its weights, and their file."""
        if not self.is_student_alone:
            return FAMILIES[recipe.family](recipe, Encoder.without_weights(self.folder)), self._weights
        with safe_open(self._student, "pt") as file:
            shape = file.get_slice("encoder.word_embeddings.weight").get_shape()
        encoder = StudentEncoder(nn.Embedding.from_pretrained(torch.empty(shape)), owns_words=True)
        return FAMILIES[recipe.family](recipe, encoder), self._student

    @property
    def has_student(self) -> bool:
        """Whether a student stands beside the large network."""
        return self._student.exists() and self._weights.exists()

    def student(self, large: Scorer) -> Scorer:
        """The fast tier's model, which shares the word embeddings of `large`."""
        return self._load(student_of(large.model), self._student, large.hardware)

    def student_weights(self) -> dict[str, torch.Tensor]:
        """The student's weights as they were trained, to go on from."""
        return load_file(self._student)

    def cascade(self, hardware: Hardware, fast_tier: bool = True) -> Cascade:
        """The full model, behind its fast tier if it has one and that is wanted."""
        large, tier = self.scorer(hardware), self.manifest.fast_tier if fast_tier else None
        if not self.has_student:
            return Cascade(large, self.manifest.thresholds)
        student = self.student(large)
        return Cascade(full_model(large, student), self.manifest.thresholds, (student, tier) if tier else None)

    def _load(self, model: Family, path: Path, hardware: Hardware) -> Scorer:
        try:
            model.load_state_dict(load_file(path), assign=True)
        except (OSError, SafetensorError) as error:
            raise UncloakError(f"Cannot read the weights in {self.folder}: {first_line(error)}") from error
        model.requires_grad_(False).eval().to(hardware.device, torch.float32)
        for encoder in model.children():
            if isinstance(encoder, AnyEncoder):
                try:
                    encoder.quantize(hardware.precision)
                except Int8Error as error:
                    hardware = hardware.without_int8(str(error))
                    encoder.quantize(hardware.precision)
        return Scorer(model, hardware)
