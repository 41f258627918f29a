"""Commands for those who read the scores and choose the champion."""

import typer

app = typer.Typer()
