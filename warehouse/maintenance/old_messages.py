"""Takes forgotten posts out of the error messages that releases up to 0.3 stored. Later ones quote no post."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

from uncloak.warehouse.crawl.traces import Traces
from uncloak.warehouse.storage.store import Warehouse
from uncloak.warehouse.tables.scores import NIGHTS

_BEFORE_A_QUOTE = ("Found: ", "two columns named ", "times such as ")
_QUOTE = re.compile(rf"({'|'.join(_BEFORE_A_QUOTE)})(.*?)(?=\. Expected: |\. Remove or | are unreadable)")
_IN_ITS_PLACE = "(forgotten)"


def without_quotes(message: str, traces: Traces) -> str:
    """The message without what it quotes of the posts. The rest stays as it is, so JSON stays valid."""
    return _QUOTE.sub(lambda quote: quote[1] + _IN_ITS_PLACE if traces.are_in(quote[2]) else quote[0], message)


def forget_old_messages(warehouse: Warehouse, traces: Traces) -> None:
    """Clean `nights`, the servers' logs and the embedded Prefect database. Call it under the lock."""
    _clean_nights(warehouse, traces)
    for log in warehouse.home.logs.glob("*.log"):
        _clean_log(log, traces)
    for database in warehouse.home.prefect.glob("prefect.db"):
        _clean_database(database, traces)


def _clean_nights(warehouse: Warehouse, traces: Traces) -> None:
    changes = []
    for file in warehouse.files(NIGHTS):
        rows = NIGHTS.read(file).to_pylist()
        cleaned = [row | {"problems": [without_quotes(text, traces) for text in row["problems"]]} for row in rows]
        if cleaned != rows:
            changes.append(([file], NIGHTS.from_rows(cleaned)))
    if changes:
        warehouse.rewrite(NIGHTS.name, changes)


def _clean_log(log: Path, traces: Traces) -> None:
    """Overwrite lines where they are, because a server may be appending to the file."""
    with log.open("r+b") as file:
        while line := file.readline():
            text = line.decode(errors="replace")
            if (cleaned := without_quotes(text, traces)) != text:
                file.seek(-len(line), 1)
                file.write(cleaned.encode().rstrip().ljust(len(line) - 1)[: len(line) - 1] + b"\n")


def _clean_database(path: Path, traces: Traces) -> None:
    """Prefect copies a message into logs, states and events, so every column of text is searched."""
    with closing(sqlite3.connect(path, timeout=60)) as database:
        database.create_function("without_quotes", 1, lambda message: without_quotes(message, traces))
        columns = database.execute(
            "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table' "
            "AND t.sql NOT LIKE 'CREATE VIRTUAL%' AND c.type IN ('TEXT', 'VARCHAR', 'JSON')"
        ).fetchall()
        for table, name in columns:
            quoting = " OR ".join(f"instr(\"{name}\", '{words}')" for words in _BEFORE_A_QUOTE)
            with database:
                database.execute(
                    f'UPDATE "{table}" SET "{name}" = without_quotes("{name}") '
                    f'WHERE CASE WHEN {quoting} THEN "{name}" != without_quotes("{name}") END'
                )
        if database.total_changes:  # The old rows are still in free pages, and in the write-ahead log.
            database.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")
