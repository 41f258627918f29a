"""Notes of the champions that were chosen since the last run, so that `uncloak status` need not open the registry."""

from datetime import datetime
from pathlib import Path

from uncloak.warehouse.home import Home
from uncloak.warehouse.storage.atomic import atomic


def note_champion(home: Home, name: str, number: int) -> None:
    """Note that this version has become its model's champion."""
    with atomic(home.mlflow / f"{name}.champion") as draft:
        draft.write_text(str(number))


def noted_champions(home: Home) -> dict[str, int]:
    """The noted version of each model."""
    return {note.stem: int(note.read_text()) for note in _notes(home)}


def drop_notes(home: Home, before: datetime) -> None:
    """Delete the notes that a run, which read the registry at that time, has made needless."""
    for note in _notes(home):
        if note.stat().st_mtime < before.timestamp():
            note.unlink()


def _notes(home: Home) -> list[Path]:
    return list(home.mlflow.glob("*.champion"))
