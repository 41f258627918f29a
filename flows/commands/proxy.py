"""The `uncloak proxy` commands."""

import typer

app = typer.Typer(no_args_is_help=True, help="Estimate and purge proxy labels.")
