"""Which licence a model inherits from its data."""

from collections.abc import Iterable

OWN = "own data"
PERMISSIVE = (OWN, "CC0-1.0", "MIT", "Apache-2.0", "CC-BY-3.0", "CC-BY-4.0")
NON_COMMERCIAL = ("CC-BY-NC-4.0", "CC-BY-NC-ND-4.0", "none stated")


def strictest(licences: Iterable[str]) -> str:
    """The licence that allows least."""
    return max(licences, key=(*PERMISSIVE, *NON_COMMERCIAL).index)
