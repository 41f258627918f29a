"""Turns a flow's parameters into training requests."""

from dataclasses import replace

from uncloak.tasks.registry.versions import Registry
from uncloak.tasks.request import Request
from uncloak.warehouse.settings import Settings

FIRST_RECIPE = "vi-spans"


def requests_for(
    settings: Settings,
    recipe: str | None,
    corpus: str | None,
    data: str | None,
    backbone: str | None,
    name: str | None,
    overrides: list[str] | None,
) -> list[Request]:
    """Without a recipe, repeat how the champions were made, so that a bare run cannot swap a team's data for ours."""
    if recipe:
        earlier = [Request(recipe)]
    else:
        registry = Registry(settings)
        versions = [registry.resolve(name)] if name else registry.champions()
        earlier = [version.request for version in versions] or [Request(FIRST_RECIPE)]
        name = None
    return [
        replace(
            request,
            corpus=corpus or (None if data else request.corpus),
            data=data or (None if corpus else request.data),
            backbone=backbone or request.backbone,
            name=name or request.name,
            overrides=[*request.overrides, *(overrides or ())],
        )
        for request in earlier
    ]
