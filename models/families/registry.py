"""The supported families. docs/architecture.md says how to add one."""

from dataclasses import replace

from uncloak.models.encoders.student import StudentEncoder
from uncloak.models.families.base import Family
from uncloak.models.families.dual import DualEncoder
from uncloak.models.families.explainer import Explainer
from uncloak.models.families.pglhate import PGLHate
from uncloak.models.families.slaf.model import SLAF
from uncloak.models.families.vihateoff import ViHateOff
from uncloak.models.recipes.schema import FamilyName, Part, Recipe, Stage

FAMILIES: dict[FamilyName, type[Family]] = {
    "vihateoff": ViHateOff,
    "pglhate": PGLHate,
    "slaf": SLAF,
    "dual": DualEncoder,
    "explainer": Explainer,
}
STUDENT_POST_WEIGHT = 0.5
"""The least `explainer.post_weight` of a student. With less it does not learn the rare kinds, such as threats."""


def student_of(teacher: Family) -> Family:
    """The same family on the student's encoder, with a recipe for training it."""
    return type(teacher)(student_recipe(teacher.recipe, ("encoder", "head")), StudentEncoder(teacher.encoder.words))


def student_recipe(recipe: Recipe, trainable: tuple[Part, ...]) -> Recipe:
    """A teacher's recipe, with the one stage and the settings that a student is trained with."""
    fast = recipe.fast
    stage = Stage("task", trainable, fast.epochs, fast.epochs, fast.rate, fast.rate)
    train = replace(recipe.train, batch_size=128, schedule="linear", warmup=0.06, adversarial=0.0, dropout=0.0)
    explainer = replace(recipe.explainer, post_weight=max(recipe.explainer.post_weight, STUDENT_POST_WEIGHT))
    return replace(recipe, stages=(stage,), train=train, explainer=explainer)
