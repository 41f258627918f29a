"""Finds the built-in models: small bundles inside the package, which score until a home has its own."""

from pathlib import Path

from uncloak import models
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.settings import variable

NAMES = {"zh": "zh-hate", "vi": "vi-spans", "en": "en-hate"}
"""The name of each language's built-in model, which is also that of the recipe that it was distilled from."""
IN_PACKAGE = Path(models.__file__).with_name("built_in")


def built_in_folders() -> dict[str, Path]:
    """The bundles' folders, by language. `UNCLOAK_BUILT_IN` is `off`, or a folder to take them from."""
    if (setting := variable("BUILT_IN", "on")).lower() == "off":
        return {}
    root = IN_PACKAGE if setting.lower() == "on" else Path(setting).expanduser()
    if root != IN_PACKAGE and not root.is_dir():
        raise UncloakError(f"UNCLOAK_BUILT_IN={setting!r} is neither on, off nor a folder.")
    return {lang: root / name for lang, name in NAMES.items() if (root / name).is_dir()}
