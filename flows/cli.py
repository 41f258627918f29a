"""The `uncloak` command. Heavy libraries are imported inside the commands, so that help and errors come at once."""

import json
import logging
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from uncloak.warehouse.errors import UncloakError, first_line
from uncloak.warehouse.settings import Settings

if TYPE_CHECKING:
    from uncloak.tasks.request import Request

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
lexicon = typer.Typer(no_args_is_help=True, help="Build and inspect lexicons.")
app.add_typer(lexicon, name="lexicon")

RecipeName = Annotated[str, Argument(help="A built-in recipe, such as vi-spans, or a TOML file.")]
Corpus = Annotated[str | None, Option(help="A public corpus, or several joined by +.")]
Data = Annotated[Path | None, Option(help="Your own labelled file.", resolve_path=True)]
Backbone = Annotated[str | None, Option(help="A Hugging Face model id or a local folder.")]
Name = Annotated[str | None, Option(help="The name to register under.")]
Overrides = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a recipe key. Repeatable.")]


@app.callback()
def uncloak(traceback: Annotated[bool, Option("--traceback", help="Show the traceback of a failure.")] = False) -> None:
    """Find hate speech hidden behind slang, homophones and look-alike characters."""
    if traceback:
        os.environ["UNCLOAK_TRACEBACK"] = "1"


@app.command()
def demo() -> None:
    """Run everything on a small bundled sample, in a home of its own."""
    from uncloak.flows.demo import enter_demo_home, run_demo

    with enter_demo_home(Settings.from_env()):
        run_demo(_start())


@app.command()
def train(
    recipe: RecipeName,
    corpus: Corpus = None,
    data: Data = None,
    backbone: Backbone = None,
    name: Name = None,
    overrides: Overrides = None,
) -> None:
    """Split, build the lexicon and features, train, evaluate and register."""
    request = _request(recipe, corpus, data, backbone, name, overrides)
    _start()
    from uncloak.flows.display import show_registered
    from uncloak.flows.train import train_model

    for registered in train_model(**vars(request)):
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
    request = _request(recipe, corpus, data, backbone, name, overrides)
    _start()
    from uncloak.flows.train import export_features

    export_features(request, out)
    print(f"Train it with: python -m uncloak.models train {out} --out BUNDLE")


@app.command()
def register(bundle: Annotated[Path, Argument(resolve_path=True)], name: Name = None) -> None:
    """Register a bundle that was trained elsewhere."""
    _start()
    from uncloak.flows.display import show_registered
    from uncloak.flows.train import register_model

    show_registered(register_model(bundle, name))


@app.command()
def evaluate(
    model: Annotated[str, Argument(help="NAME, NAME@ALIAS or NAME/VERSION.")],
    corpus: Corpus = None,
    data: Data = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """Measure a registered model on test posts."""
    settings = _start()
    from uncloak.flows.display import show_figures
    from uncloak.tasks import evaluation

    figures = evaluation.evaluate(model, corpus, str(data) if data else None, settings)
    if as_json:
        print(json.dumps(figures, indent=2))
    else:
        show_figures({"value": figures})


@app.command()
def score(
    paths: Annotated[
        list[Path] | None, Argument(help="Files or folders. Default: the inbox.", resolve_path=True)
    ] = None,
    model: Annotated[str | None, Option(help="Score with this model only: NAME, NAME@ALIAS or NAME/VERSION.")] = None,
    lang: Annotated[str | None, Option(help="The language of posts that do not state one. Default: detect.")] = None,
    source: Annotated[str | None, Option(help="The source of posts that do not state one.")] = None,
    text_column: Annotated[str | None, Option(help="The column that holds the text.")] = None,
    id_column: Annotated[str | None, Option(help="The column that holds the post's id.")] = None,
    out: Annotated[
        Path | None, Option(help="Also write these posts' scores to a Parquet file.", resolve_path=True)
    ] = None,
) -> None:
    """Ingest posts, then score what the champions have not scored."""
    for path in paths or ():
        if not path.exists():
            raise UncloakError(f"No such file: {path}")
    _start()
    from uncloak.flows.score import score_posts

    score_posts(
        [str(path) for path in paths or ()], model, lang, source, text_column, id_column, str(out) if out else None
    )


@app.command()
def up(
    prefect_port: Annotated[int, Option(min=1, max=65535)] = 4200,
    mlflow_port: Annotated[int, Option(min=1, max=65535)] = 5000,
) -> None:
    """Serve Prefect, the deployments with the nightly schedule, and the MLflow UI, on loopback."""
    from uncloak.flows import up as serving

    serving.up(Settings.from_env(), prefect_port, mlflow_port)


@lexicon.command("build")
def build_lexicon(recipe: RecipeName, corpus: Corpus = None, data: Data = None, overrides: Overrides = None) -> None:
    """Build a recipe's lexicon and print the path of its Parquet file."""
    request = _request(recipe, corpus, data, None, None, overrides)
    _start()
    from uncloak.flows.lexicon import refresh_lexicon

    print(*refresh_lexicon(request.recipe, request.corpus, request.data, None, request.overrides))


@lexicon.command("list")
def list_lexicons() -> None:
    """List the stored versions."""
    from uncloak.flows.display import show_lexicons

    show_lexicons(Settings.from_env())


def _request(
    recipe: str,
    corpus: str | None,
    data: Path | None,
    backbone: str | None,
    name: str | None,
    overrides: list[str] | None,
) -> "Request":
    """Checked, and with absolute paths, so that a deployment can repeat it from any folder."""
    from uncloak.tasks.request import Request, absolute

    recipe = absolute(recipe) if recipe.endswith(".toml") else recipe
    backbone = absolute(backbone) if backbone and Path(backbone).is_dir() else backbone
    request = Request(recipe, corpus, str(data) if data else None, backbone, name, overrides or [])
    if files := request.plan().recipe.lexicon.files:
        request.overrides.append(f"lexicon.files={json.dumps(files, ensure_ascii=False)}")
    return request


def _start() -> Settings:
    """Set the libraries up, and leave the terminal to our own progress lines. Prefect's log goes to its UI."""
    from uncloak.tasks.environment import configure

    settings = Settings.from_env()
    configure(settings)
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    logger = logging.getLogger("uncloak")
    logger.addHandler(logging.StreamHandler())
    logger.propagate = False
    return settings


def main() -> None:
    try:
        app()
    except Exception as error:
        if os.environ.get("UNCLOAK_TRACEBACK"):
            raise
        if isinstance(error, UncloakError):
            sys.exit(f"Error: {error}")
        sys.exit(f"Error: {type(error).__name__}: {first_line(error)} (for details: uncloak --traceback ...)")
