"""Finds hate speech that hides behind slang, homophones and look-alike characters."""

from collections.abc import Iterable
from typing import Any


def check(texts: str | Iterable[str], lang: str | None = None) -> list[dict[str, Any]]:
    """The verdict on each text, from the home's champion for its language or else the built-in model.

    Without `lang`, each text's language is detected. Nothing is stored. docs/built-in-models.md lists the keys.
    """
    # Every part of uncloak imports this module, also on a GPU box that has few of its dependencies.
    from uncloak.tasks.check import check_texts
    from uncloak.warehouse.settings import Settings

    return check_texts([texts] if isinstance(texts, str) else list(texts), lang, Settings.from_env())
