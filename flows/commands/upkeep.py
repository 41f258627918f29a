"""Commands that look after the stored data."""

import typer

app = typer.Typer()
