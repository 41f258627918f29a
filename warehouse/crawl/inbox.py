"""Finds the input files in folders and globs."""

import glob
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from uncloak.warehouse.errors import UncloakError, printable_path
from uncloak.warehouse.files.profiles import BUILT_IN
from uncloak.warehouse.files.read import check_readable

_HIDDEN = (".", "_", "~$")
_UNFINISHED = (".tmp", ".part", ".partial", ".crdownload")


def input_files(paths: Iterable[Path]) -> list[Path]:
    """The given files, and those of the given folders and globs, oldest first so that a later export's edit wins."""
    files = []
    for path in (path.expanduser().resolve() for path in paths):
        if path.is_dir():
            files += _oldest_first(_walk(path))
        elif not path.exists() and glob.has_magic(str(path)):
            if not (matches := _oldest_first(_glob(path))):
                raise UncloakError(f"No file matches {printable_path(path)}")
            files += matches
        else:
            check_readable(path)
            files.append(path)
    return list(dict.fromkeys(files))


def _walk(root: Path) -> Iterator[Path]:
    """The files below `root`, through links to folders. Each folder is entered once, and none above `root`.

    A broken link and a folder that cannot be listed are among them, so that the attempt to read them names them.
    """
    entered = {root, *root.parents}
    unlisted: list[OSError] = []
    for folder, subfolders, names in os.walk(root, onerror=unlisted.append, followlinks=True):
        shown = sorted(name for name in subfolders if not name.startswith(_HIDDEN))
        subfolders.clear()
        for name in shown:
            if (target := Path(folder, name).resolve()) not in entered:
                entered.add(target)
                subfolders.append(name)
        yield from (Path(folder, name) for name in names if not name.startswith(_HIDDEN))
    yield from (Path(error.filename) for error in unlisted if Path(error.filename).name != "lost+found")


def _glob(pattern: Path) -> list[Path]:
    folder = next(parent for parent in pattern.parents if parent.is_dir())
    try:
        files = [path for path in folder.glob(str(pattern.relative_to(folder))) if path.is_file()]
    except ValueError as error:
        raise UncloakError(f"{printable_path(pattern)}: {error}") from error
    return [file for file in files if not any(part.startswith(_HIDDEN) for part in file.relative_to(folder).parts)]


def _oldest_first(files: Iterable[Path]) -> list[Path]:
    def modified(file: Path) -> int:
        with suppress(OSError):
            return file.stat().st_mtime_ns
        return 0

    finished = (file for file in files if file.suffix not in _UNFINISHED and not BUILT_IN.passes_over(file))
    return sorted(finished, key=lambda file: (modified(file), file))
