"""The `uncloak lexicon` commands."""

import typer

from uncloak.flows.commands.arguments import Corpus, Data, Overrides, RecipeName, request_of, start
from uncloak.warehouse.settings import Settings

app = typer.Typer(no_args_is_help=True, help="Build and inspect lexicons.")


@app.command("build")
def build_lexicon(recipe: RecipeName, corpus: Corpus = None, data: Data = None, overrides: Overrides = None) -> None:
    """Build a recipe's lexicon and print the path of its Parquet file."""
    request = request_of(recipe, corpus, data, None, None, overrides)
    start()
    from uncloak.flows.lexicon import refresh_lexicon

    print(*refresh_lexicon(request.recipe, request.corpus, request.data, None, request.overrides))


@app.command("list")
def list_lexicons() -> None:
    """List the stored versions."""
    from uncloak.flows.display import show_lexicons

    show_lexicons(Settings.from_env())
