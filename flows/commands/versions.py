"""The command that lists and prunes model versions."""

from typing import Annotated

import typer
from typer import Argument, Option

from uncloak.flows.commands.arguments import start

app = typer.Typer()


@app.command()
def versions(
    name: Annotated[str | None, Argument(help="A registered model. Default: all.")] = None,
    prune: Annotated[bool, Option("--prune", help="Delete the versions that nothing needs.")] = False,
    rollbacks: Annotated[int, Option(min=1, help="How many earlier champions of each model to keep.")] = 3,
) -> None:
    """List the model versions and what each is needed for, or prune them."""
    settings = start()
    from rich.table import Table

    from uncloak.flows.commands.display import console
    from uncloak.tasks.registry.prune import list_versions, prune_versions
    from uncloak.tasks.registry.shared_weights import stored_bytes

    if prune:
        before = stored_bytes(settings.home)
        pruned = ", ".join(map(str, prune_versions(name, rollbacks, settings))) or "no version"
        console.print(f"Pruned {pruned}. The home is {(before - stored_bytes(settings.home)) / 1e6:,.0f} MB smaller.")
    listed = list_versions(name, rollbacks, settings)
    table = Table("version", "registered", "origin", "needed for", box=None)
    for version in listed:
        registered = f"{version.registered_at.astimezone(settings.zone):%Y-%m-%d %H:%M}"
        table.add_row(str(version), registered, version.origin, ", ".join(version.needed_for) or "nothing")
    console.print(table if listed else "No model is registered yet.")
    if not all(version.needed_for for version in listed):
        console.print("To delete those that nothing needs, add --prune.")
