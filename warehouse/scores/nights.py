"""The `nights` table: the log of scoring runs, which `uncloak status` and the report read."""

from typing import Any

import polars as pl

from uncloak.warehouse.scores.run_folder import is_running
from uncloak.warehouse.storage.store import Warehouse, scan_files
from uncloak.warehouse.tables.scores import NIGHTS

KILLED = "It was killed, or its machine stopped, before it finished. The next run does what is left."

RunRow = dict[str, Any]


def finish_run(warehouse: Warehouse, row: RunRow) -> None:
    """Replace the row that a run appended when it began. Call it under the lock."""
    for file in reversed(warehouse.files(NIGHTS)):  # Compaction may have merged it with others.
        rows = scan_files([file], NIGHTS.schema).collect().to_dicts()
        others = [other for other in rows if other["run_id"] != row["run_id"]]
        if len(others) < len(rows):
            warehouse.replace_file(NIGHTS, file, NIGHTS.from_rows([*others, row]))
            return


def ended_runs(warehouse: Warehouse) -> pl.DataFrame:
    """The runs that are no longer at work, oldest first. A killed one has that as its problem."""
    was_running = is_running(warehouse.home)
    runs = warehouse.scan(NIGHTS).sort("started_at").collect()
    # Asking twice covers a run that ends, or begins, while the table is read.
    if len(runs) and runs["finished_at"][-1] is None and (was_running or is_running(warehouse.home)):
        runs = runs[:-1]
    killed = pl.col("finished_at").is_null()
    return runs.with_columns(problems=pl.when(killed).then(pl.lit([KILLED])).otherwise("problems"))


def last(runs: pl.DataFrame) -> RunRow | None:
    """The last of `runs`, if there is any."""
    return runs.row(-1, named=True) if len(runs) else None
