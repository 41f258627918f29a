"""What the user asked to train, as the command and the deployment both take it."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from uncloak.models.recipes.load import check_name, load_recipe
from uncloak.models.recipes.schema import Recipe
from uncloak.warehouse.datasets.corpora import CORPORA, corpus_names
from uncloak.warehouse.datasets.downloads import SOURCES
from uncloak.warehouse.datasets.own_file import OWN_CORPUS
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.files.read import check_readable
from uncloak.warehouse.licences import OWN, strictest


@dataclass(frozen=True)
class Request:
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
        recipe = load_recipe(self.recipe, self.overrides)
        if self.data:
            check_readable(Path(self.data))
            corpus, name, licence = OWN_CORPUS, recipe.name, OWN
        else:
            corpora = check_corpora(self.corpus or recipe.corpus, recipe)
            if foreign := [name for name in corpora if CORPORA[name].lang != recipe.lang and not recipe.reclaims]:
                raise UncloakError(
                    f"{recipe.name} is for {recipe.lang}, but {foreign[0]} is in {CORPORA[foreign[0]].lang}."
                )
            corpus, licence = "+".join(corpora), strictest(SOURCES[CORPORA[name].source].licence for name in corpora)
            name = recipe.name if corpus == load_recipe(self.recipe).corpus else f"{recipe.name}-{corpus}"
        lexicon = replace(recipe.lexicon, files=tuple(map(absolute, recipe.lexicon.files)))
        recipe = replace(recipe, corpus=corpus, backbone=self.backbone or recipe.backbone, lexicon=lexicon)
        return Plan(self, recipe, check_name(self.name or name), licence)


@dataclass(frozen=True)
class Plan:
    request: Request
    recipe: Recipe
    name: str
    """Of the registered model."""
    licence: str
    """Of the labelled posts."""


def check_corpora(mix: str, recipe: Recipe) -> list[str]:
    for name in (names := corpus_names(mix)):
        if CORPORA[name].reclaim != recipe.reclaims:
            about = "reclaimed slurs" if CORPORA[name].reclaim else "hate"
            raise UncloakError(f"The labels of {name} are about {about}, which is not what {recipe.name} learns.")
    return names


def absolute(path: str) -> str:
    return str(Path(path).expanduser().resolve())
