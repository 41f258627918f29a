"""A job is the folder that `uncloak features` writes: all that training needs but the backbone's weights."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from uncloak.models.recipes.load import recipe_from
from uncloak.models.recipes.schema import Recipe
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.inputs.examples import read_examples, read_extra_texts
from uncloak.warehouse.inputs.featurizer_files import FeaturizerFiles
from uncloak.warehouse.inputs.windows import Features, read_glyphs
from uncloak.warehouse.records import Annotation, Example, ExtraText, Split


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
    languages: list[str] = field(default_factory=list)
    """Those of the training posts."""
    proxy_totals: dict[str, float] = field(default_factory=dict)
    parents: list[dict[str, str]] = field(default_factory=list)
    """The versions whose weights it continues, oldest first: each one's `version`, `digest` and mode of `retrain`."""


@dataclass(frozen=True)
class Dataset:
    """Texts with their features. A labelled post is its own origin."""

    posts: list[ExtraText]
    features: Features

    @property
    def examples(self) -> list[Example]:
        """The texts with their gold annotations."""
        return [post.example for post in self.posts]

    @property
    def texts(self) -> list[str]:
        """The texts alone."""
        return [post.example.text for post in self.posts]

    @property
    def origins(self) -> list[int | None]:
        """For each text, the number of the labelled post that it was made from, if there is one."""
        return [post.origin for post in self.posts]

    def where(self, wanted: Callable[[ExtraText], bool]) -> "Dataset":
        """The texts that are `wanted`, with their features."""
        chosen = [place for place, post in enumerate(self.posts) if wanted(post)]
        return Dataset([self.posts[place] for place in chosen], self.features.take(chosen))

    def __add__(self, other: "Dataset") -> "Dataset":
        return Dataset(
            self.posts + other.posts, replace(self.features, posts=[*self.features.posts, *other.features.posts])
        )


class Job:
    """The places in a job's folder, and the data that they hold."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.description = folder / "job.json"
        self.split = folder / "split.parquet"
        self.features = folder / "features.parquet"
        self.variants = folder / "variants.parquet"
        self.variant_features = folder / "variant_features.parquet"
        self.unlabelled = folder / "unlabelled.parquet"
        self.unlabelled_features = folder / "unlabelled_features.parquet"
        self.proxy = folder / "proxy.json"
        """A label or null for each post. A job that has this file lies in the private folder."""
        self.featurizer = folder / "featurizer"
        self.checkpoints = folder / "checkpoints"
        self.parent = folder / "parent"
        """The bundle to continue from, if there is one."""
        self.text_keys = folder / "sides.parquet"
        """Then `split` is only a sample, and this has the split of each text key."""

    def describe(self, recipe: Recipe, lineage: Lineage) -> None:
        """Write the job's recipe and lineage."""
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
        """The recipe to train."""
        return recipe_from(self._described["recipe"])

    @property
    def lineage(self) -> Lineage:
        """Where the job's data came from."""
        return Lineage(**self._described["lineage"])

    @property
    def only_student(self) -> bool:
        """Whether the parent's large network stays as it is."""
        return self.parent.exists() and self.lineage.parents[-1]["retrain"] == "student"

    @cached_property
    def _labelled(self) -> Dataset:
        posts = [ExtraText(example, "", origin) for origin, example in enumerate(read_examples(self.split))]
        return Dataset(posts, Features.read(self.features, read_glyphs(FeaturizerFiles(self.featurizer).glyphs)))

    @cached_property
    def _extra_texts(self) -> Dataset:
        dataset = Dataset([], self._labelled.features.take([]))
        for texts, features in ((self.variants, self.variant_features), (self.unlabelled, self.unlabelled_features)):
            if texts.exists():
                dataset += Dataset(read_extra_texts(texts), Features.read(features, {}))
        return dataset

    def dataset(self, split: Split) -> Dataset:
        """The labelled posts of one split."""
        return self._labelled.where(lambda post: post.example.split == split)

    def copies(self, split: Split | None, by_others: bool = False) -> Dataset:
        """Our disguised copies of a split, and if asked those that others wrote. None gives the unlabelled texts."""
        ours = {example.corpus for example in self._labelled.examples}
        anyones = by_others or split is None
        return self._extra_texts.where(
            lambda post: post.example.split == split and (anyones or post.example.corpus in ours)
        )

    def proxy_dataset(self, split: Split) -> Dataset:
        """The split's posts that have a proxy label, with that as their gold."""
        labels = dict(enumerate(json.loads(self.proxy.read_bytes())))
        dataset = self.dataset(split).where(lambda post: labels[post.origin or 0] is not None)
        if not dataset.posts:
            raise UncloakError(f"No {split} post has a proxy label.")
        posts = [
            p._replace(example=replace(p.example, gold=Annotation(float(labels[p.origin or 0])))) for p in dataset.posts
        ]
        return Dataset(posts, dataset.features)
