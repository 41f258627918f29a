"""The log of scoring runs, which `uncloak status` and the report read."""

from collections.abc import Sequence

from uncloak.warehouse.storage.store import Warehouse
from uncloak.warehouse.tables.scores import NIGHTS


def add_problems(warehouse: Warehouse, run_id: str, problems: Sequence[str]) -> None:
    """To the row of the run that holds the lock, which is in the newest file."""
    newest = warehouse.files(NIGHTS)[-1]
    rows = NIGHTS.read(newest).to_pylist()
    for row in rows:
        if row["run_id"] == run_id:
            row["problems"] += problems
    warehouse.rewrite(NIGHTS.name, [([newest], NIGHTS.from_rows(rows))])
