"""The lexicon loop: `build-lexicon` proposes terms, and `apply-lexicon` gives the accepted ones to the champions."""

import shutil
from pathlib import Path

from prefect import flow

from uncloak.flows.requests import plans_for
from uncloak.lexicon_builder.build.revise import TERM_FORMS
from uncloak.lexicon_builder.llm.endpoint import Endpoint
from uncloak.models.bundle import Bundle
from uncloak.tasks.prepare.lexicon import build_lexicon
from uncloak.tasks.prepare.split import split_posts, stored_split
from uncloak.tasks.registry import tracking
from uncloak.tasks.registry.built_in import register_built_ins
from uncloak.tasks.registry.register import Registered, register_bundle
from uncloak.tasks.registry.versions import Registry, Version
from uncloak.tasks.request import Plan
from uncloak.tasks.versions.revise_lexicon import derive_bundle, propose_terms
from uncloak.warehouse.inputs.examples import read_lexicon
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.storage.locks import waiting_lock


@flow(name="build-lexicon", persist_result=False)
def refresh_lexicon(
    recipe: str | None = None,
    corpus: str | None = None,
    data: str | None = None,
    name: str | None = None,
    overrides: list[str] | None = None,
    define: bool = False,
) -> list[Path]:
    """Mine the scored crawl for terms to review, then build lexicons and log them to MLflow. No model changes.

    Do so for the model called `name`, or else for each champion. With `define`, the LLM suggests what the terms mean.
    Given a recipe, only build its lexicon, from its training posts, its word lists and the accepted terms.

    Args:
        recipe: Only build this recipe's lexicon: a built-in name, or the absolute path of a TOML file.
        corpus: A public corpus to count terms in, or several joined by +.
        data: The absolute path of your own labelled file to count terms in.
        name: This model only. Default: each champion.
        overrides: Changes to the recipe, each as KEY=VALUE.
        define: Have the LLM suggest categories and definitions for the proposed terms.
    """
    settings = Settings.from_env()
    if define:
        Endpoint.from_env().check_consent()
    models = [] if recipe else _models(settings, name)
    for lang in sorted({bundle.recipe.lang for _, bundle in models}):
        propose_terms(lang, [bundle.folder for _, bundle in models if bundle.recipe.lang == lang], define, settings)
    # A built-in model, or one from another home, was made from posts and recipe files that may not be here.
    names = [version.name for version, bundle in models if stored_split(bundle, settings)] if models else [name]
    plans = [plan for each in names for plan in plans_for(settings, recipe, corpus, data, None, each, overrides)]
    return [_build(plan, settings) for plan in plans]


def _build(plan: Plan, settings: Settings) -> Path:
    lexicon = build_lexicon(plan, split_posts(plan, settings), settings)
    terms = sum(entry.form in TERM_FORMS for entry in read_lexicon(lexicon.path))
    with tracking.tracked_run(Registry(settings), f"{plan.name} lexicon"):
        tracking.log_lexicon(lexicon.path, lexicon.fingerprint, terms)
    return lexicon.path


@flow(name="apply-lexicon", persist_result=False)
def apply_lexicon(name: str | None = None) -> list[Registered]:
    """Register a version with the reviewed terms of the model called `name`, or else of each champion that lacks them.

    Nothing is trained. The version passes the promotion check like any other.
    """
    settings = Settings.from_env()
    register_built_ins(name, settings)
    registered = []
    draft = settings.home.jobs / "lexicon"
    with waiting_lock(draft.with_suffix(".lock")):
        for version, bundle in _models(settings, name):
            shutil.rmtree(draft, ignore_errors=True)  # A killed run may have left one.
            derived = Bundle(draft / "bundle")
            if derive_bundle(bundle.folder, derived.folder, settings):
                with tracking.tracked_run(Registry(settings), f"{version} with reviewed terms"):
                    tracking.log_inputs(derived.recipe, derived.manifest.lineage)
                    registered.append(register_bundle(derived.folder, version.name, settings, version.request))
                shutil.rmtree(draft)
    return registered


def _models(settings: Settings, name: str | None) -> list[tuple[Version, Bundle]]:
    """The chosen versions with their bundles, but for reclaim models, whose lexicon says which slurs they learned."""
    registry = Registry(settings)
    versions = registry.select(name)
    bundles = (Bundle(registry.bundle_folder(version)) for version in versions)
    return [(version, bundle) for version, bundle in zip(versions, bundles, strict=True) if not bundle.recipe.reclaims]
