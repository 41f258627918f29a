"""The one error type that reaches users as a message instead of a traceback."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class UncloakError(Exception):
    """Something that the user can put right. The message names the cause and, where there is one, the fix."""


def unknown(what: str, name: object, valid: Iterable[object]) -> UncloakError:
    return UncloakError(f"Unknown {what} {name!r}. Choose from: {', '.join(map(str, valid))}.")


def first_line(error: BaseException) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__)


@contextmanager
def backbone_errors(backbone: object) -> Iterator[None]:
    """Hub clients fail in many ways, which all mean one thing to the user."""
    try:
        yield
    except (UncloakError, MemoryError):
        raise
    except Exception as error:
        raise UncloakError(
            f"Cannot load the backbone {backbone}: {first_line(error).rstrip('.')}. "
            "Check its name and your connection, or give --backbone a local folder."
        ) from error
