"""Commands that score posts, once or on a schedule."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from uncloak.flows.commands.arguments import start
from uncloak.tasks.nightly.options import check_budget, check_output
from uncloak.warehouse.language_codes import chosen_language
from uncloak.warehouse.settings import Settings

app = typer.Typer()


@app.command()
def score(
    paths: Annotated[
        list[Path] | None, Argument(help="Files, folders or globs. Default: the inbox.", resolve_path=True)
    ] = None,
    model: Annotated[str | None, Option(help="Score with this model only: NAME, NAME@ALIAS or NAME/VERSION.")] = None,
    lang: Annotated[str | None, Option(help="The language of posts that do not state one. Default: detect.")] = None,
    source: Annotated[str | None, Option(help="The source of posts that do not state one.")] = None,
    text_column: Annotated[str | None, Option(help="The column that holds the text.")] = None,
    id_column: Annotated[str | None, Option(help="The column that holds the post's id.")] = None,
    out: Annotated[
        Path | None, Option(help="Also write these posts' scores to a Parquet file.", resolve_path=True)
    ] = None,
    budget_minutes: Annotated[
        float | None, Option(min=0, help="Score the newest posts for this long, and leave the rest for the next run.")
    ] = None,
) -> None:
    """Ingest posts, then score what the champions have not scored."""
    from uncloak.tasks.servers.environment import wake_prefect
    from uncloak.warehouse.crawl.inbox import input_files

    chosen_language(lang)
    check_budget(budget_minutes)
    files = input_files(paths or ())
    if out:
        check_output(out, files, Settings.from_env())

    # Prefect's server takes seconds to start. Meanwhile this process opens the registry and imports the models' code.
    settings = start()
    wake_prefect()
    _open_registry(model, settings)
    from uncloak.flows.score import score_posts

    given = [str(path) for path in paths or ()]
    score_posts(given, model, lang, source, text_column, id_column, str(out) if out else None, budget_minutes)


def _open_registry(model: str | None, settings: Settings) -> None:
    """Open the registry, and refuse a `model` that is neither in it nor built in."""
    from uncloak.tasks.built_in import NAMES
    from uncloak.tasks.registry.versions import Registry

    if model and model not in NAMES.values():
        Registry(settings).resolve(model)
    else:
        with suppress(Exception):  # The run meets the same fault, and records it.
            Registry(settings)


@app.command()
def check(
    texts: Annotated[list[str], Argument(metavar="TEXT...", help="Each in quotation marks.")],
    lang: Annotated[str | None, Option(help="The language of the texts. Default: detect.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show the verdict on a few texts. Nothing is stored."""
    from uncloak.flows.commands.display import show_scored
    from uncloak.tasks.check import check_texts

    rows = check_texts(texts, lang, Settings.from_env())
    if as_json:
        print(json.dumps(rows, ensure_ascii=False, indent=2))
    else:
        show_scored(rows)


@app.command()
def up(
    prefect_port: Annotated[int, Option(min=1, max=65535, help="The port of Prefect's API and UI.")] = 4200,
    mlflow_port: Annotated[int, Option(min=1, max=65535, help="The port of MLflow's UI.")] = 5000,
) -> None:
    """Serve Prefect, the deployments with the nightly schedule, and the MLflow UI, on loopback."""
    from uncloak.flows.commands import up as serving

    serving.up(Settings.from_env(), prefect_port, mlflow_port)
