"""Describes a failure without quoting a post.

A library's message may hold any value that it was given. Prefect stores the message and the traceback of whatever a
task raises, and `nights` stores the message, so only the library's error type and place get out.
"""

import errno
import os
import traceback
from contextlib import ContextDecorator
from pathlib import Path
from types import TracebackType

from polars.exceptions import PanicException

from uncloak.warehouse.errors import UncloakError

# Arrow, polars and SQLite each wrap the system's error in a type of their own.
_NO_ROOM = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT), "disk is full")


def describe(error: BaseException) -> str:
    """A sentence on `error` that is safe to store or log."""
    if isinstance(error, UncloakError):
        return str(error)
    if any(words in str(error) for words in _NO_ROOM):
        return "The disk is full. The tables are whole: make room, and the next run finishes the work."
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno) + (f": {error.filename!r}." if error.filename else ".")
    if isinstance(error, ImportError):
        return f"{type(error).__name__}: {error}."
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} in {frame.name} ({Path(frame.filename).name}, line {frame.lineno})."


class quoting_no_post(ContextDecorator):
    """Replaces any error by its description, with the same traceback. Put it under `@step` where a task sees posts.

    It is a class because Dask must pickle the task, and cannot pickle a generator.
    """

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, frames: TracebackType | None) -> None:
        if isinstance(error, Exception | PanicException):
            raise UncloakError(describe(error)).with_traceback(frames) from None
