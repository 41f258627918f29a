"""What the user asked to train, as the command and the deployment both take it."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from uncloak.models.recipes.load import check_name, load_recipe
from uncloak.models.recipes.schema import Recipe
from uncloak.warehouse.datasets.corpora import CORPORA, corpus_names
from uncloak.warehouse.datasets.downloads import SOURCES
from uncloak.warehouse.datasets.own_file import OWN_CORPUS
from uncloak.warehouse.errors import UncloakError, unknown
from uncloak.warehouse.files.read import check_readable
from uncloak.warehouse.licences import NON_COMMERCIAL, OWN, strictest
from uncloak.warehouse.review import reviews

Retrain = Literal["continue", "student", "backbone"]
"""How a model is retrained: on from its weights, only its fast tier's student, or from the backbone."""


@dataclass(frozen=True)
class Request:
    """The parameters of a training. Each version keeps its own, so that it can be retrained the same way."""

    recipe: str
    corpus: str | None = None
    data: str | None = None
    backbone: str | None = None
    name: str | None = None
    overrides: list[str] = field(default_factory=list)

    def plan(self) -> "Plan":
        """Check all that can be checked without reading data."""
        if self.corpus and self.data:
            raise UncloakError("Give either --corpus or --data, not both.")
        recipe = self._recipe()
        if self.data:
            check_readable(Path(self.data))
            corpus, name = OWN_CORPUS, recipe.name
        else:
            corpus = "+".join(corpus_names(self.corpus or recipe.corpus))
            name = recipe.name if corpus == load_recipe(self.recipe).corpus else f"{recipe.name}-{corpus}"
            recipe = replace(recipe, features=replace(recipe.features, bio=False))  # No public corpus has any.
        lexicon = replace(recipe.lexicon, files=tuple(map(absolute, recipe.lexicon.files)))
        recipe = replace(recipe, corpus=corpus, backbone=self.backbone or recipe.backbone, lexicon=lexicon)
        plan = Plan(self, recipe, check_name(self.name or name))
        for public in plan.corpora:
            check_corpora(public, recipe)
            if CORPORA[public].lang != recipe.lang:
                raise UncloakError(f"{recipe.name} is for {recipe.lang}, but {public} is in {CORPORA[public].lang}.")
        return plan

    def _recipe(self) -> Recipe:
        """A named corpus is a benchmark, and a team's file stands alone: only `--set` mixes anything into them."""
        recipe = load_recipe(self.recipe, self.overrides)
        if self.corpus or (self.data and OWN_CORPUS not in recipe.mix.weights):
            recipe = load_recipe(self.recipe, ["mix={}", *self.overrides])
        weights = recipe.mix.weights if self.corpus else {reviews.CORPUS: 1.0} | recipe.mix.weights
        if strange := weights.keys() - {*CORPORA, OWN_CORPUS, reviews.CORPUS}:
            raise unknown("source in mix.weights:", min(strange), [*CORPORA, OWN_CORPUS, reviews.CORPUS])
        return replace(recipe, mix=replace(recipe.mix, weights=weights))


@dataclass(frozen=True)
class Parent:
    """The model version whose weights a retraining starts from."""

    version: str
    digest: str
    folder: Path
    retrain: Retrain

    @property
    def only_student(self) -> bool:
        """Whether its large network stays as it is."""
        return self.retrain == "student"


@dataclass(frozen=True)
class Plan:
    """A request that has been checked, with its complete recipe."""

    request: Request
    recipe: Recipe
    name: str
    """The name to register the model under."""
    parent: Parent | None = None
    """The version to continue from, if that proves possible."""

    @property
    def mixed_in(self) -> list[str]:
        """The public corpora that join the recipe's own. Non-commercial ones do so only with `mix.research`."""
        mix = self.recipe.mix
        wanted = [name for name in CORPORA if mix.weights.get(name) and name not in self.recipe.corpus.split("+")]
        return [name for name in wanted if mix.research or _licence(name) not in NON_COMMERCIAL]

    @property
    def corpora(self) -> list[str]:
        """All the public corpora that the model learns from."""
        return [*([] if self.request.data else self.recipe.corpus.split("+")), *self.mixed_in]

    @property
    def licence(self) -> str:
        """The strictest licence of the labelled posts."""
        return strictest([OWN, *map(_licence, self.corpora)])


def _licence(corpus: str) -> str:
    return SOURCES[CORPORA[corpus].source].licence


def check_corpora(mix: str, recipe: Recipe) -> list[str]:
    """The corpora in `mix`, if their labels are about what the recipe learns."""
    for name in (names := corpus_names(mix)):
        if CORPORA[name].reclaim and not recipe.reclaims:
            raise UncloakError(f"The labels of {name} are about the use of slurs, which {recipe.name} does not learn.")
    return names


def absolute(path: str) -> str:
    """The path as a deployment in any folder can find it."""
    return str(Path(path).expanduser().resolve())
