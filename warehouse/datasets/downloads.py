"""Public data: fetched once from a pinned commit, or read from a local folder, and always checked."""

import csv
import logging
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import httpx

from uncloak.warehouse.errors import UncloakError, first_line
from uncloak.warehouse.fingerprint import file_sha256
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.storage.atomic import atomic

log = logging.getLogger(__name__)

HOST = "https://raw.githubusercontent.com"


@dataclass(frozen=True)
class Source:
    """A public repository at one commit."""

    repository: str
    commit: str
    licence: str
    files: dict[str, str]
    """The SHA-256 of each file, by its path."""


SOURCES = {
    name: Source(**table) for name, table in tomllib.loads(Path(__file__).with_name("sources.toml").read_text()).items()
}


def fetch(name: str, file: str, settings: Settings) -> Path:
    """The local path of one file of a public source."""
    source = SOURCES[name]
    path = (settings.datasets or settings.home.datasets) / name / file
    if path.exists():
        _verify(path, source.files[file], str(path))
    elif settings.datasets:
        raise UncloakError(f"UNCLOAK_DATASETS is set, but {path} does not exist.")
    else:
        _download(f"{HOST}/{source.repository}/{source.commit}/{quote(file)}", source.files[file], path)
    return path


def csv_rows(path: Path, delimiter: str = ",") -> Iterator[dict[str, str]]:
    """The rows of a published file, by column name."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        yield from csv.DictReader(file, delimiter=delimiter)


def _download(url: str, sha256: str, path: Path) -> None:
    log.info("Downloading %s", url)
    try:
        response = httpx.get(url, follow_redirects=True, timeout=60).raise_for_status()
    except httpx.HTTPError as error:
        raise UncloakError(
            f"Cannot download {url} ({first_line(error)}). Without a network, set UNCLOAK_DATASETS to a folder "
            "that holds the corpora."
        ) from error
    with atomic(path) as draft:
        draft.write_bytes(response.content)
        _verify(draft, sha256, url)


def _verify(path: Path, sha256: str, origin: str) -> None:
    if (found := file_sha256(path)) != sha256:
        raise UncloakError(f"{origin} is not the published file: its SHA-256 is {found}, not {sha256}.")
