"""Publishes the morning report."""

from pathlib import Path

from uncloak.tasks.step import step
from uncloak.warehouse.settings import Settings


@step
def publish_report(settings: Settings) -> Path:
    """Call it while holding the warehouse lock."""
    folder = settings.home / "reports"
    folder.mkdir(parents=True, exist_ok=True)
    return folder
