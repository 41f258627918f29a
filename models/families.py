"""The supported families. docs/architecture.md says how to add one."""

from uncloak.models.family import Family
from uncloak.models.pglhate import PGLHate
from uncloak.models.recipe import FamilyName
from uncloak.models.slaf import SLAF
from uncloak.models.vihateoff import ViHateOff

FAMILIES: dict[FamilyName, type[Family]] = {"vihateoff": ViHateOff, "pglhate": PGLHate, "slaf": SLAF}
