"""Lets the stored versions that have the same weights share one file."""

import filecmp
import json
import os
from contextlib import suppress
from pathlib import Path

from uncloak.warehouse.home import Home
from uncloak.warehouse.storage.atomic import atomic


def share_weights(home: Home) -> None:
    """Replace equal files of weights by hard links to one of them, in the embedded store and among the downloads.

    Each version's folder stays whole, so it can be loaded, copied or deleted alone.
    """
    for root, manifests in (
        (home.mlflow_artifacts, "models/*/artifacts/artifacts/*/manifest.json"),
        (home.model_cache, "[!.]*/artifacts/*/manifest.json"),
    ):
        first_with: dict[str, Path] = {}
        for manifest in sorted(root.glob(manifests)):
            for file, checksum in _weights(manifest):
                with suppress(OSError):  # A file system without links, or a version that is being deleted.
                    _link(first_with.setdefault(checksum, file), file, root)


def stored_bytes(home: Home) -> int:
    """The size of the embedded store's files and of the downloads. A shared file counts once."""
    files = (path for root in (home.mlflow_artifacts, home.model_cache) for path in root.rglob("*") if path.is_file())
    return sum({(state.st_dev, state.st_ino): state.st_size for state in map(Path.stat, files)}.values())


def _weights(manifest: Path) -> list[tuple[Path, str]]:
    """A bundle's files of weights, each with its checksum. A damaged bundle has none."""
    try:
        checksums = json.loads(manifest.read_bytes())["files"]
        return [(file, checksums[file.name]) for file in manifest.parent.glob("*.safetensors")]
    except (OSError, ValueError, KeyError):
        return []


def _link(kept: Path, file: Path, staging: Path) -> None:
    """The bytes are compared too, so that a damaged file never takes the place of a whole one."""
    if not kept.samefile(file) and filecmp.cmp(kept, file, shallow=False):
        with atomic(file, staging) as draft:
            os.link(kept, draft)
