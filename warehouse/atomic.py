"""Files and folders that appear whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic(final: Path, staging: Path | None = None) -> Iterator[Path]:
    """Yield a path to write a file or a folder at; it becomes `final` if the block succeeds.

    `staging` must be on the same file system. It defaults to the folder that holds `final`.
    """
    staging = staging or final.parent
    for folder in (staging, final.parent):
        folder.mkdir(parents=True, exist_ok=True)
    draft = staging / f".{uuid.uuid4().hex}.draft"
    try:
        yield draft
        for path in (*draft.rglob("*"), draft):
            _sync(path)
        draft.replace(final)
        _sync(final.parent)
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        draft.unlink(missing_ok=True)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
