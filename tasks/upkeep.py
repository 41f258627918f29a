"""Tasks that look after the stored data."""

from uncloak.tasks.step import step
from uncloak.warehouse.settings import Settings


@step
def tidy(settings: Settings) -> None:
    """Apply the retention setting, then merge small files. The caller holds the warehouse lock."""
