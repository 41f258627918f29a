"""Commands that make and measure models."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

from uncloak.flows.commands.arguments import (
    Backbone,
    Corpus,
    Data,
    Model,
    Name,
    Overrides,
    RecipeName,
    local_backbone,
    request_of,
    start,
)
from uncloak.warehouse.errors import UncloakError

app = typer.Typer()


@app.command()
def train(
    recipe: Annotated[
        str | None, Argument(help="A built-in recipe, such as vi-spans, or a TOML file. With --retrain, a model.")
    ] = None,
    corpus: Corpus = None,
    data: Data = None,
    backbone: Backbone = None,
    name: Name = None,
    overrides: Overrides = None,
    retrain: Annotated[
        Literal["continue", "student", "backbone"] | None,
        Option(
            help="Retrain the model, or each champion: continue from its weights, on new reviews; distil only its "
            "student again, from the crawl; or start from the backbone."
        ),
    ] = None,
) -> None:
    """Split, build the lexicon and features, train, evaluate and register."""
    parameters: dict[str, Any]
    if retrain:
        if recipe and name:
            raise UncloakError("A retrained model keeps its name. Leave --name out.")
        parameters = {"name": recipe or name, "corpus": corpus, "data": data and str(data), "overrides": overrides}
        parameters |= {"backbone": local_backbone(backbone), "retrain": retrain}
    elif recipe:
        parameters = vars(request_of(recipe, corpus, data, backbone, name, overrides))
    else:
        raise UncloakError("Name a recipe, such as vi-spans, or retrain the champions with --retrain continue.")
    start()
    from uncloak.flows.commands.display import show_registered
    from uncloak.flows.train import train_model

    for registered in train_model(**parameters):
        show_registered(registered)


@app.command()
def features(
    recipe: RecipeName,
    out: Annotated[Path, Option(help="A new folder.", resolve_path=True)],
    corpus: Corpus = None,
    data: Data = None,
    backbone: Backbone = None,
    name: Name = None,
    overrides: Overrides = None,
) -> None:
    """Write a training job for a separate GPU box."""
    request = request_of(recipe, corpus, data, backbone, name, overrides)
    start()
    from uncloak.flows.train import export_features

    export_features(request, out)
    print(f"Train it with: python -m uncloak.models train {out} --out BUNDLE")


@app.command()
def register(bundle: Annotated[Path, Argument(resolve_path=True)], name: Name = None) -> None:
    """Register a bundle that was trained elsewhere."""
    start()
    from uncloak.flows.commands.display import show_registered
    from uncloak.flows.train import register_model

    show_registered(register_model(bundle, name))


@app.command()
def distil(
    model: Annotated[str, Argument(help="The teacher: NAME, NAME@ALIAS, NAME/VERSION or a bundle's folder.")],
    out: Annotated[Path, Option(help="A new folder, or a built-in model to replace.", resolve_path=True)],
    generated: Annotated[int, Option(min=0, help="Posts to generate beside the teacher's.")] = 25_000,
    unlabelled: Annotated[int, Option(min=1, help="Clauses and splices for the teacher to label.")] = 30_000,
    epochs: Annotated[int, Option(min=1)] = 3,
) -> None:
    """Rebuild a built-in model: a small student of a trained default model that scores alone."""
    settings = start()
    from uncloak.tasks.versions.distil import CARD, distil_built_in

    student = distil_built_in(model, out, generated, unlabelled, epochs, settings)
    print((student.folder / CARD).read_text("utf-8"))


@app.command()
def evaluate(
    model: Model,
    corpus: Corpus = None,
    data: Data = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """Measure a registered model on its test posts and on the outside suite."""
    settings = start()
    from uncloak.flows.commands.display import show_figures
    from uncloak.tasks.versions import evaluate as evaluation
    from uncloak.tasks.versions.outside_suite import reported

    figures = evaluation.evaluate(model, corpus, str(data) if data else None, settings)
    if as_json:
        print(json.dumps(figures, indent=2))
        return
    outside = reported(figures.pop("outside", {}))
    show_figures({"value": figures})
    for name in outside:
        if not name.startswith("linear/"):
            show_figures({row: outside[row] for row in (name, f"linear/{name}") if row in outside})


@app.command()
def crossvalidate(
    recipe: RecipeName,
    corpus: Corpus = None,
    data: Data = None,
    backbone: Backbone = None,
    overrides: Overrides = None,
    folds: Annotated[int, Option(min=0, help="0 keeps the recipe's own split.")] = 5,
    seeds: Annotated[int, Option(min=1)] = 1,
) -> None:
    """Train once for each fold and seed, and report mean and spread. Nothing is registered."""
    request = request_of(recipe, corpus, data, backbone, None, overrides)
    start()
    from uncloak.flows.crossvalidate import cross_validate

    print(json.dumps(cross_validate(request, folds, seeds), indent=2))
