"""The log of scoring runs, which `uncloak status` and the report read."""

from collections.abc import Sequence

import pyarrow as pa

from uncloak.warehouse.storage.spec import Column, TableSpec
from uncloak.warehouse.storage.store import Warehouse
from uncloak.warehouse.tables.specs import TEXT, TIME

_COUNT = pa.int64()
_AUDIT = pa.struct([("checked", _COUNT), ("disagreed", _COUNT), ("passed", pa.bool_())])
_MODEL = pa.struct(
    [
        ("model", TEXT),
        ("model_version", pa.int32()),
        ("scored", _COUNT),
        ("flagged", _COUNT),
        ("backlog", _COUNT),
        ("audit", _AUDIT),
    ]
)

NIGHTS = TableSpec(
    "nights",
    1,
    "One row per run of `score-posts` that reached its end, even with nothing new. A killed run has none.",
    ("run_id",),
    (
        Column("run_id", TEXT, "The Prefect flow run."),
        Column("started_at", TIME, "When it began."),
        Column("finished_at", TIME, "When its last scores were committed."),
        Column("inbox", pa.bool_(), "Whether it was a full night: the inbox, scored by the champions."),
        Column("rows", _COUNT, "Rows in the files that it read: `posts` + `duplicates` + `rejects`."),
        Column("posts", _COUNT, "Rows that were new or edited posts."),
        Column("duplicates", _COUNT, "Rows that were already stored."),
        Column("rejects", _COUNT, "Rows that went to `rejects`."),
        Column("scored", _COUNT, "Rows with status `ok` that it added to `scores`, over all models."),
        Column("flagged", _COUNT, "Those that are flagged."),
        Column("backlog", _COUNT, "Posts left for the next run, summed over the models."),
        Column(
            "models",
            pa.list_(_MODEL),
            "The same three counts for each version, and the check of its fast tier: null if there was none; "
            "unless `passed`, the full model scored alone.",
        ),
        Column(
            "problems",
            pa.list_(TEXT),
            "Each file, model, report or tidying that failed. With any, the run fails.",
        ),
    ),
)


def add_problems(warehouse: Warehouse, run_id: str, problems: Sequence[str]) -> None:
    """To the row of the run that holds the lock, which is in the newest file."""
    newest = warehouse.files(NIGHTS)[-1]
    rows = NIGHTS.read(newest).to_pylist()
    for row in rows:
        if row["run_id"] == run_id:
            row["problems"] += problems
    warehouse.rewrite(NIGHTS.name, [([newest], NIGHTS.from_rows(rows))])
