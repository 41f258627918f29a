"""The one place, for its owner alone, that holds what an LLM said about posts."""

import shutil
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from uncloak.warehouse.settings import Settings


def private_folder(settings: Settings) -> Path:
    """The private folder, made if need be and closed to other users."""
    folder = settings.home.private
    folder.mkdir(0o700, parents=True, exist_ok=True)
    folder.chmod(0o700)  # A backup may have restored it with another mode.
    return folder


def purge(settings: Settings) -> int:
    """Delete all that is in the folder, and count its files."""
    folder = settings.home.private.resolve()  # It may be a link to an encrypted volume.
    files = sum(path.is_file() for path in folder.rglob("*"))
    for path in folder.glob("*"):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()
    if folder.exists() and not settings.home.private.is_symlink():
        folder.rmdir()
    return files


class Answers:
    """The LLM's replies by the fingerprint of their question. It holds no post, and each write is a commit."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        database.execute("PRAGMA secure_delete = ON")
        database.execute("CREATE TABLE IF NOT EXISTS answers (question PRIMARY KEY, subject, model, reply)")

    def get(self, question: str) -> str | None:
        """The stored reply to a question."""
        row = self._database.execute("SELECT reply FROM answers WHERE question = ?", (question,)).fetchone()
        return row[0] if row else None

    def put(self, question: str, subject: str, model: str, reply: str) -> None:
        """Store a reply."""
        with self._database:
            self._database.execute("REPLACE INTO answers VALUES (?, ?, ?, ?)", (question, subject, model, reply))

    def forget(self, subjects: Iterable[str]) -> None:
        """Delete the replies about the texts with these keys."""
        with self._database:
            stored = {subject for (subject,) in self._database.execute("SELECT subject FROM answers")}
            forgotten = [(subject,) for subject in stored.intersection(subjects)]
            self._database.executemany("DELETE FROM answers WHERE subject = ?", forgotten)


@contextmanager
def open_answers(settings: Settings) -> Iterator[Answers]:
    """The home's store of answers."""
    path = private_folder(settings) / "answers.sqlite"
    path.touch(0o600)  # SQLite gives its journal the same mode.
    with closing(sqlite3.connect(path, timeout=60)) as database:
        yield Answers(database)
