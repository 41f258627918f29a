"""Checks a scoring run's options. It imports little, so that the command refuses a bad one at once."""

from collections.abc import Sequence
from pathlib import Path

from uncloak.warehouse.errors import UncloakError, printable_path
from uncloak.warehouse.settings import Settings


def check_budget(minutes: float | None) -> None:
    """Raise unless the time budget is absent, or a number that is not negative."""
    if minutes is not None and not minutes >= 0:
        raise UncloakError(f"The budget must be a number of minutes, not {minutes}.")


def check_output(out: Path, inputs: Sequence[Path], settings: Settings) -> None:
    """Raise unless `out` is a place for a Parquet file that no run would read."""
    if out.suffix.lower() != ".parquet" or out.is_dir():
        raise UncloakError(f"--out must name a .parquet file, not {printable_path(out)}.")
    if out in inputs or any(map(out.is_relative_to, (settings.inbox, settings.home.warehouse))):
        raise UncloakError(
            f"--out {printable_path(out)} is an input, or lies in the inbox or the warehouse. Choose another place."
        )
