"""Turns a flow's parameters into training plans."""

import logging
from dataclasses import replace

from uncloak.models.bundle import Bundle
from uncloak.tasks.registry.versions import Registry, Version
from uncloak.tasks.request import Parent, Plan, Request, Retrain
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.settings import Settings

log = logging.getLogger(__name__)

FIRST_RECIPE = "vi-spans"


def plans_for(
    settings: Settings,
    recipe: str | None,
    corpus: str | None,
    data: str | None,
    backbone: str | None,
    name: str | None,
    overrides: list[str] | None,
    retrain: Retrain = "continue",
) -> list[Plan]:
    """What to train. Each plan's request is what later retrainings repeat.

    With a recipe, the parameters define the model. Without one, the champions are made again as they were, so that a
    bare run cannot swap a team's data for ours: other data or another backbone stays, but overrides hold only once.
    """
    if retrain == "student" and any([recipe, corpus, data, backbone, *map(_beyond_the_crawl, overrides or ())]):
        raise UncloakError("To distil a student again, give only the model's name and, if you like, fast.crawl.")
    if recipe:
        return [Request(recipe, corpus, data, backbone, name, overrides or []).plan()]
    registry = Registry(settings)
    versions = registry.select(name)
    if retrain == "student" and not name:
        versions = [version for version in versions if Bundle(registry.bundle_folder(version)).has_student]
        if not versions:
            raise UncloakError("No champion has a fast tier, so there is no student to distil again.")

    def repeated(earlier: Request, version: Version | None = None) -> Plan:
        lasting = replace(earlier, backbone=backbone or earlier.backbone)
        if corpus or data:
            lasting = replace(lasting, corpus=corpus, data=data)
        this_time = replace(lasting, overrides=[*lasting.overrides, *(overrides or ())])
        plan = replace(this_time.plan(), request=lasting)
        if version and (retrain == "student" or (retrain == "continue" and this_time == earlier)):
            return replace(plan, parent=_parent(version, retrain, registry))
        return plan

    return [repeated(version.request, version) for version in versions] or [repeated(Request(FIRST_RECIPE))]


def _beyond_the_crawl(override: str) -> bool:
    return override.partition("=")[0].strip() != "fast.crawl"


def _parent(version: Version, retrain: Retrain, registry: Registry) -> Parent | None:
    try:
        return Parent(str(version), version.digest, registry.bundle_folder(version), retrain)
    except UncloakError as error:
        if retrain == "student":
            raise
        log.warning("Training from the backbone. %s", error)
        return None
