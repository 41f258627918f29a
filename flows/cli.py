"""The `uncloak` command."""

import os
import sys
from contextlib import suppress
from importlib import metadata
from typing import Annotated

import typer
from typer import Option

from uncloak.flows.commands import lexicon, moderation, proxy, score, train, versions, warehouse
from uncloak.flows.commands.arguments import start
from uncloak.flows.commands.terminal import protect_terminal
from uncloak.tasks.registry.relocate import relocate_store
from uncloak.tasks.servers.process import tune_garbage_collector
from uncloak.warehouse.errors import UncloakError, first_line
from uncloak.warehouse.settings import Settings

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for subject in (train, score, moderation, versions, warehouse):
    app.add_typer(subject.app)
app.add_typer(lexicon.app, name="lexicon")
app.add_typer(proxy.app, name="proxy")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"uncloak {metadata.version('uncloak')}")
        raise typer.Exit


@app.callback()
def uncloak(
    traceback: Annotated[bool, Option("--traceback", help="Show the traceback of a failure.")] = False,
    version: Annotated[bool, Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Find hate speech hidden behind slang, homophones and look-alike characters."""
    if traceback:
        os.environ["UNCLOAK_TRACEBACK"] = "1"
    with suppress(UncloakError):  # A command that needs the store says what is wrong with it.
        relocate_store(Settings.from_env().home)


@app.command()
def demo() -> None:
    """Run everything on a small bundled sample, in a home of its own."""
    from uncloak.flows.commands.demo import enter_demo_home, run_demo

    with enter_demo_home(Settings.from_env()):
        run_demo(start())


def main() -> None:
    """Run the command that the arguments name. A failure exits non-zero with one message."""
    protect_terminal()
    tune_garbage_collector()
    try:
        app()
    except Exception as error:
        if os.environ.get("UNCLOAK_TRACEBACK"):
            raise
        if isinstance(error, UncloakError):
            sys.exit(f"Error: {error}")
        sys.exit(f"Error: {type(error).__name__}: {first_line(error)} (for details: uncloak --traceback ...)")
