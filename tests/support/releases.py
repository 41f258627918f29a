"""Homes that earlier releases wrote, and what those releases made of them. See fixtures/releases/README.md."""

import hashlib
import json
import tarfile
from pathlib import Path

import polars as pl

FOLDER = Path(__file__).parents[1] / "fixtures" / "releases"
RELEASES = ("0.1.0", "0.2.0", "0.3.1", "0.4.0")
WRITTEN_AT = Path("/srv/uncloak")


def unpack(release: str, home: Path) -> Path:
    """Restore the home as from a backup: files keep their times, and the paths stored inside still say `WRITTEN_AT`."""
    with tarfile.open(FOLDER / f"{release}.tar.xz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)  # Since Python 3.11.4.
        archive.extractall(home)
    return home


def recorded(release: str) -> dict:
    return json.loads((FOLDER / f"{release}.json").read_bytes())


def plain(value):
    """As JSON holds it."""
    return json.loads(json.dumps(value, default=lambda it: it.tolist() if hasattr(it, "tolist") else str(it)))


def summary(table: Path) -> dict:
    """A table's number of rows and a digest of each column, whatever the order of its files and rows."""
    rows = pl.read_parquet(table / "*.parquet")
    values = {name: "\n".join(sorted(map(json.dumps, plain(rows[name].to_list())))) for name in rows.columns}
    digests = {name: hashlib.sha256(text.encode()).hexdigest()[:12] for name, text in values.items()}
    return {"rows": len(rows), "columns": digests}


def differences(found, expected, place="") -> list[str]:
    """Where `found` is not as recorded. Fields that were added since do not count, nor do errors up to 1e-4."""
    if isinstance(expected, dict) and isinstance(found, dict):
        pairs = [(key, found.get(key, "(absent)"), value) for key, value in expected.items()]
    elif isinstance(expected, list) and isinstance(found, list) and len(found) == len(expected):
        pairs = zip(range(len(found)), found, expected, strict=True)
    else:
        close = isinstance(expected, float) and isinstance(found, float) and abs(found - expected) <= 1e-4
        missing = expected is None and found != found  # Pandas spells null as NaN.
        return [] if close or missing or found == expected else [f"{place}: {found!r}, not {expected!r}"]
    return [line for key, *pair in pairs for line in differences(*pair, f"{place}/{key}")]
