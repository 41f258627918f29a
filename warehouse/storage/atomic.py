"""Files and folders that appear whole or not at all."""

import ctypes
import errno
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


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


def exchange(first: Path, second: Path) -> bool:
    """Swap two folders in one step. False where that cannot be done: outside Linux, and on NFS."""
    renameat2 = getattr(ctypes.CDLL(None, use_errno=True), "renameat2", None)
    if not renameat2:
        return False
    if renameat2(_AT_FDCWD, bytes(first), _AT_FDCWD, bytes(second), _RENAME_EXCHANGE):
        if (code := ctypes.get_errno()) in (errno.EINVAL, errno.ENOSYS, errno.EOPNOTSUPP):
            return False
        raise OSError(code, os.strerror(code), str(second))
    _sync(second.parent)
    return True


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
