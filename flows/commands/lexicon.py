"""The `uncloak lexicon` commands."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from uncloak.flows.commands.arguments import Corpus, Data, Overrides, RecipeName, request_of, start
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.settings import Settings

app = typer.Typer(no_args_is_help=True, help="Build lexicons, mine the crawl for new terms and review them.")

Sheet = Annotated[Path, Argument(help="An .xlsx or .csv file.")]
OneModel = Annotated[str | None, Option("--name", help="This model only, in place of the champions in production.")]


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
    from uncloak.flows.commands.display_lexicon import show_lexicons
    from uncloak.warehouse.storage.store import Warehouse
    from uncloak.warehouse.tables.training import LEXICONS

    show_lexicons(Warehouse(Settings.from_env().home).files(LEXICONS))


@app.command()
def refresh(
    name: OneModel = None,
    define: Annotated[bool, Option("--define", help="Have the LLM suggest categories and definitions.")] = False,
) -> None:
    """Mine the scored crawl for new terms and spellings."""
    settings = start()
    from uncloak.flows.lexicon import refresh_lexicon
    from uncloak.warehouse.review.term_proposals import pending_proposals
    from uncloak.warehouse.storage.store import Warehouse

    refresh_lexicon(name=name, define=define)
    pending = len(pending_proposals(Warehouse(settings.home)))
    next_step = " Next: uncloak lexicon review terms.xlsx" if pending else ""
    print(f"{pending:,} proposals await review.{next_step}")


@app.command()
def review(sheet: Sheet) -> None:
    """Write the undecided proposals to a sheet."""
    from uncloak.lexicon_builder.mining.term_sheets import export_sheet
    from uncloak.warehouse.storage.store import Warehouse

    count = export_sheet(Warehouse(Settings.from_env().home), sheet)
    print(f"Wrote {count:,} proposals. Put accept, always flag or reject under decision.")
    print(f"Then: uncloak lexicon import {sheet}")


@app.command("import")
def import_decisions(sheet: Sheet, name: OneModel = None) -> None:
    """Record a sheet's decisions, and apply them."""
    from uncloak.lexicon_builder.mining.term_sheets import import_sheet
    from uncloak.warehouse.storage.store import Warehouse

    accepted = import_sheet(Warehouse(start().home), sheet)["accepted"]
    print(f"Recorded {accepted.sum():,} accepted and {(~accepted).sum():,} rejected terms.")
    _apply(name)


@app.command()
def apply(name: OneModel = None) -> None:
    """Register a new version of each champion that lacks the decisions so far, without training."""
    start()
    _apply(name)


def _apply(name: str | None) -> None:
    from uncloak.flows.commands.display import show_registered
    from uncloak.flows.lexicon import apply_lexicon

    versions = apply_lexicon(name)
    for registered in versions:
        show_registered(registered)
    if not versions:
        print("No champion's lexicon changes.")


@app.command()
def diff(
    old: Annotated[str | None, Argument(help="NAME, NAME@ALIAS, NAME/VERSION or a lexicon's Parquet file.")] = None,
    new: Annotated[str | None, Argument(help="The same.")] = None,
) -> None:
    """Show what changed from OLD to NEW. Given one model, or none for the champions, since the version before."""
    from uncloak.flows.commands.display_lexicon import show_difference

    settings = start()
    from uncloak.tasks.versions.find_lexicon import find_lexicon, latest_changes

    if old and old.lower().endswith(".parquet") and not new:
        raise UncloakError("Give a second lexicon to compare this file with.")
    pairs = [(old, new)] if old and new else latest_changes(old, settings)
    for before, after in pairs:
        show_difference(f"{before} to {after}", find_lexicon(before, settings), find_lexicon(after, settings))
