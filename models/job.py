"""A job is the folder that `uncloak features` writes: all that training needs but the backbone's weights."""

import json
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from uncloak.models.recipe import Recipe
from uncloak.models.recipe_files import recipe_from
from uncloak.warehouse.assets import Assets
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.examples import read_examples
from uncloak.warehouse.records import Example, Split
from uncloak.warehouse.windows import Features, read_glyphs


@dataclass(frozen=True)
class Lineage:
    """Where a model came from. It holds no post's text."""

    name: str
    request: dict[str, Any]
    """The parameters of the flow that made it, for retraining."""
    dataset: str
    licence: str
    fingerprints: dict[str, str]
    files: dict[str, str]
    """The warehouse files that those fingerprints are of."""
    sizes: dict[str, int]
    balance: dict[str, dict[str, float]]
    data_check: dict[str, int]


class Side(NamedTuple):
    examples: list[Example]
    features: Features


class Job:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.description = folder / "job.json"
        self.split = folder / "split.parquet"
        self.features = folder / "features.parquet"
        self.featurizer = folder / "featurizer"
        self.checkpoints = folder / "checkpoints"

    def describe(self, recipe: Recipe, lineage: Lineage) -> None:
        self.description.write_text(json.dumps({"recipe": asdict(recipe), "lineage": asdict(lineage)}, indent=2))

    @cached_property
    def _described(self) -> dict[str, Any]:
        if not self.description.is_file():
            raise UncloakError(
                f"{self.folder} has no job.json. Make the folder with: uncloak features RECIPE --out DIR"
            )
        return json.loads(self.description.read_bytes())

    @property
    def recipe(self) -> Recipe:
        return recipe_from(self._described["recipe"])

    @property
    def lineage(self) -> Lineage:
        return Lineage(**self._described["lineage"])

    @cached_property
    def _everything(self) -> Side:
        return Side(
            read_examples(self.split), Features.read(self.features, read_glyphs(Assets(self.featurizer).glyphs))
        )

    def side(self, split: Split) -> Side:
        examples, features = self._everything
        chosen = [place for place, example in enumerate(examples) if example.split == split]
        return Side([examples[place] for place in chosen], features.take(chosen))
