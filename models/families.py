"""The supported families. docs/architecture.md says how to add one."""

from dataclasses import replace

from uncloak.models.dual import DualEncoder
from uncloak.models.family import Family
from uncloak.models.pglhate import PGLHate
from uncloak.models.recipe import FamilyName, Stage
from uncloak.models.slaf import SLAF
from uncloak.models.student import StudentEncoder
from uncloak.models.vihateoff import ViHateOff

FAMILIES: dict[FamilyName, type[Family]] = {
    "vihateoff": ViHateOff,
    "pglhate": PGLHate,
    "slaf": SLAF,
    "dual": DualEncoder,
}


def student_of(teacher: Family) -> Family:
    """The same family on the student's encoder, with a recipe for training it."""
    recipe, fast = teacher.recipe, teacher.recipe.fast
    stage = Stage("task", ("encoder", "head"), fast.epochs, fast.epochs, fast.rate, fast.rate)
    train = replace(recipe.train, batch_size=128, schedule="linear", warmup=0.06, adversarial=0.0, dropout=0.0)
    return type(teacher)(replace(recipe, stages=(stage,), train=train), StudentEncoder(teacher.encoder.words))
