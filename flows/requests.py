"""Turns a flow's parameters into training plans."""

from dataclasses import replace

from uncloak.tasks.registry.versions import Registry
from uncloak.tasks.request import Plan, Request
from uncloak.warehouse.settings import Settings

FIRST_RECIPE = "vi-spans"


def plans_for(
    settings: Settings,
    recipe: str | None,
    corpus: str | None,
    data: str | None,
    backbone: str | None,
    name: str | None,
    overrides: list[str] | None,
) -> list[Plan]:
    """What to train. Each plan's request is what later retrainings repeat.

    With a recipe, the parameters define the model. Without one, the champions are made again as they were, so that a
    bare run cannot swap a team's data for ours: other data or another backbone stays, but overrides hold only once.
    """
    if recipe:
        return [Request(recipe, corpus, data, backbone, name, overrides or []).plan()]
    plans = []
    for earlier in [version.request for version in Registry(settings).select(name)] or [Request(FIRST_RECIPE)]:
        lasting = replace(earlier, backbone=backbone or earlier.backbone)
        if corpus or data:
            lasting = replace(lasting, corpus=corpus, data=data)
        this_time = replace(lasting, overrides=[*lasting.overrides, *(overrides or ())])
        plans.append(replace(this_time.plan(), request=lasting))
    return plans
