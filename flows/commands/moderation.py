"""Commands for those who read the scores and choose the champion."""

from typing import Annotated

import typer
from typer import Argument

from uncloak.flows.commands.arguments import Model, start

app = typer.Typer()


@app.command()
def promote(model: Model) -> None:
    """Make a version the champion, whatever the comparison said."""
    settings = start()
    from uncloak.tasks.champions import Champions

    champions = Champions(settings)
    with champions.lock():
        version = champions.registry.resolve(model)
        champions.promote(version, "Promoted by hand.")
    print(f"{version} is the champion.")


@app.command()
def rollback(name: Annotated[str, Argument(help="A registered model, such as vi-spans.")]) -> None:
    """Return to the champion before this one."""
    settings = start()
    from uncloak.tasks.champions import Champions

    champions = Champions(settings)
    with champions.lock():
        print(f"{champions.roll_back(name)} is the champion again.")
