"""The one error type that reaches users as a message instead of a traceback."""

import os
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class UncloakError(Exception):
    """Something that the user can put right. The message names the cause and, where there is one, the fix."""


def unknown(what: str, name: object, valid: Iterable[object]) -> UncloakError:
    """The error for a name that is not one of the valid ones, which it lists."""
    return UncloakError(f"Unknown {what} {name!r}. Choose from: {', '.join(map(str, valid))}.")


def printable_path(path: os.PathLike[str] | str) -> str:
    """A file's name as text that is safe to log, store and print: bytes that are not UTF-8, and controls, escaped."""
    text = os.fsencode(path).decode(errors="backslashreplace")
    return "".join(
        ascii(character)[1:-1] if unicodedata.category(character) in ("Cc", "Cf", "Zl", "Zp") else character
        for character in text
    )


def first_line(error: BaseException) -> str:
    """The first line of an error's message, or its type if it has none."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)


@contextmanager
def backbone_errors(backbone: object) -> Iterator[None]:
    """Turn any failure to load a backbone into one message. Hub clients fail in many ways."""
    try:
        yield
    except (UncloakError, MemoryError):
        raise
    except Exception as error:
        raise UncloakError(
            f"Cannot load the backbone {backbone}: {first_line(error).rstrip('.')}. "
            "Check its name and your connection, or give --backbone a local folder."
        ) from error
