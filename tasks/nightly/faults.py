"""Words for the faults that a night must outlive."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager

from uncloak.warehouse.errors import UncloakError, first_line

# Arrow, polars and SQLite each wrap the system's error in a type of their own.
_NO_ROOM = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT), "disk is full")
_FULL_DISK = "The disk is full. The tables are whole: make room, and the next run finishes the work."


def failure(what: str, error: Exception) -> UncloakError:
    """An error to raise once the rest of the night's work is done."""
    cause = str(error) if isinstance(error, UncloakError) else f"{type(error).__name__}: {first_line(error)}"
    deferred = UncloakError(f"{what} {_FULL_DISK if _no_room(error) else cause}")
    deferred.__cause__ = error
    return deferred


@contextmanager
def full_disk_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if _no_room(error):
            raise UncloakError(_FULL_DISK) from error
        raise


def _no_room(error: Exception) -> bool:
    return any(words in str(error) for words in _NO_ROOM)
