"""Finds the proxy labels that a dual encoder's user encoder learns from.

The labels go nowhere but the job: Prefect does not store a step's result.
"""

import logging
from dataclasses import replace
from pathlib import Path

from uncloak.lexicon_builder.llm.proxy_labels import ProxyLabels, label_proxies, proxy_source_configured
from uncloak.tasks.request import Plan
from uncloak.tasks.step import step
from uncloak.warehouse.datasets.own_file import read_proxies
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.inputs.examples import read_examples
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.storage.store import Ref

log = logging.getLogger(__name__)

_SOURCES = "a proxy column in the --data file, or an LLM endpoint (UNCLOAK_LLM_URL; see docs/llm.md)"


def settle_proxy_source(plan: Plan) -> Plan:
    """The plan as it is or, if there is no source of proxy labels, for the text encoder alone."""
    recipe = plan.recipe
    if not recipe.learns_proxy or _supplied(plan) or proxy_source_configured():
        return plan
    text_stages = tuple(stage for stage in recipe.stages if stage.objective == "text")
    if recipe.dual.needs_proxy or not text_stages:
        raise UncloakError(f"{recipe.name} needs proxy labels for its user encoder: {_SOURCES}.")
    log.info("No proxy labels, so only the text encoder is trained. For the dual encoder, give %s.", _SOURCES)
    return replace(plan, recipe=replace(recipe, stages=text_stages))


@step
def find_proxy_labels(plan: Plan, split: Ref, settings: Settings) -> ProxyLabels:
    """Get a label for each post, in the order of the split file. Test posts get none, and are sent nowhere."""
    examples = read_examples(split.path)
    needed = [example for example in examples if example.split != "test"]
    if supplied := _supplied(plan):
        labels = [supplied.get((example.text, example.bio)) for example in needed]
        totals = {
            "proxy_posts": len(labels),
            "proxy_positive": labels.count(True),
            "proxy_negative": labels.count(False),
        }
        found = ProxyLabels(labels, dict(totals), "supplied")
    else:
        found = label_proxies([(e.text, e.bio, e.lang or plan.recipe.lang) for e in needed], settings)
    if not {True, False} <= set(found.labels):
        raise UncloakError("The proxy labels are all the same, so the user encoder has nothing to learn.")
    in_order = iter(found.labels)
    return replace(found, labels=[None if example.split == "test" else next(in_order) for example in examples])


def _supplied(plan: Plan) -> dict[tuple[str, str | None], bool]:
    return read_proxies(Path(plan.request.data)) if plan.request.data else {}
