"""Points an embedded MLflow store at the home that it lies in, after that home was moved, copied or restored.

MLflow stores absolute paths and has no call that changes them, so this edits its database. It does not import MLflow,
and is cheap enough to run at the start of every command.
"""

import json
import re
import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import unquote

from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.home import Home

EXPERIMENT = "uncloak"

_LOCATIONS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "storage_location"),
    ("model_versions", "source"),
)
"""The tables and columns in which MLflow says where files are."""


def relocate_store(home: Home) -> None:
    """Rewrite the paths that lead into the store's former home. It is one transaction, so a kill changes nothing."""
    if not home.mlflow_database.is_file():
        return
    try:
        with closing(sqlite3.connect(home.mlflow_database, timeout=60)) as database, database:
            if _former_home(database, home):
                database.execute("BEGIN IMMEDIATE")
                if former := _former_home(database, home):  # Another command may have come first.
                    _move_locations(database, former, home)
                    _move_requests(database, former, home)
    except sqlite3.Error as error:
        raise UncloakError(f"Cannot open the MLflow store {home.mlflow_database}: {error}") from error


def _former_home(database: sqlite3.Connection, home: Home) -> Home | None:
    """The home that the store's paths lead into, if it is another. Our experiment says so, even if it was renamed."""
    if not database.execute("SELECT 1 FROM sqlite_master WHERE name = 'experiments'").fetchone():
        return None
    ours = database.execute(
        "SELECT artifact_location FROM experiments WHERE artifact_location GLOB 'file://*/mlflow/artifacts' "
        "ORDER BY name = ? DESC, experiment_id",
        (EXPERIMENT,),
    ).fetchone()
    if not ours or ours[0] == home.mlflow_artifacts.as_uri():
        return None
    return Home(Path(unquote(ours[0].removeprefix("file://"))).parents[1])


def _move_locations(database: sqlite3.Connection, former: Home, home: Home) -> None:
    for spell in (Path.as_uri, Path.as_posix):  # An experiment that was made in the UI has a plain path.
        for table, column in _LOCATIONS:
            database.execute(
                f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                f"WHERE instr({column} || '/', :old || '/') = 1",
                {"old": spell(former.mlflow_artifacts), "new": spell(home.mlflow_artifacts)},
            )


def _move_requests(database: sqlite3.Connection, former: Home, home: Home) -> None:
    """A retraining must read this home's labelled files, word lists, recipes and backbones, not the former's."""
    # A path is a whole field, or follows the = or a quotation mark of an override.
    inside_former = re.compile(rf"""(^|[="']){re.escape(str(former.root))}/""")

    def moved(value: object) -> object:
        if isinstance(value, list):
            return [moved(item) for item in value]
        if isinstance(value, str):
            return inside_former.sub(lambda found: f"{found[1]}{home.root}/", value)
        return value

    for row, stored in database.execute("SELECT rowid, value FROM model_version_tags WHERE key = 'request'").fetchall():
        request = {field: moved(value) for field, value in json.loads(stored).items()}
        database.execute("UPDATE model_version_tags SET value = ? WHERE rowid = ?", (json.dumps(request), row))
