"""What several commands take, and how each one starts."""

import json
import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from uncloak.warehouse.settings import Settings

if TYPE_CHECKING:
    from uncloak.tasks.request import Request

RecipeName = Annotated[str, Argument(help="A built-in recipe, such as vi-spans, or a TOML file.")]
Corpus = Annotated[str | None, Option(help="A public corpus, or several joined by +.")]
Data = Annotated[Path | None, Option(help="Your own labelled file.", resolve_path=True)]
Backbone = Annotated[str | None, Option(help="A Hugging Face model id or a local folder.")]
Name = Annotated[str | None, Option(help="The name to register under.")]
Overrides = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a recipe key. Repeatable.")]
Model = Annotated[str, Argument(help="NAME, NAME@ALIAS or NAME/VERSION.")]


def request_of(
    recipe: str,
    corpus: str | None,
    data: Path | None,
    backbone: str | None,
    name: str | None,
    overrides: list[str] | None,
) -> "Request":
    """A checked training request. Its paths are absolute, so that a deployment can repeat it from any folder."""
    from uncloak.tasks.request import Request, absolute

    recipe = absolute(recipe) if recipe.endswith(".toml") else recipe
    request = Request(recipe, corpus, str(data) if data else None, local_backbone(backbone), name, overrides or [])
    if files := request.plan().recipe.lexicon.files:
        request.overrides.append(f"lexicon.files={json.dumps(files, ensure_ascii=False)}")
    return request


def local_backbone(backbone: str | None) -> str | None:
    """The backbone as it was given or, if it is a folder, by its absolute path."""
    return str(Path(backbone).resolve()) if backbone and Path(backbone).is_dir() else backbone


def start() -> Settings:
    """Set the libraries up, and leave the terminal to our own progress lines. Prefect's log goes to its UI."""
    from uncloak.tasks.servers.environment import configure

    settings = Settings.from_env()
    configure(settings)
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    logger = logging.getLogger("uncloak")
    logger.addHandler(logging.StreamHandler())
    logger.propagate = False
    return settings
