"""Content fingerprints: equal contents give equal strings on any machine."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path

LENGTH = 32  # 128 bits, which also fits MLflow's limit for a dataset digest.


def fingerprint(*parts: object) -> str:
    """Fingerprint JSON values and dataclasses of them."""
    return text_fingerprint(json.dumps(parts, default=asdict, sort_keys=True))


def text_fingerprint(text: str) -> str:
    """The fingerprint of a string."""
    return hashlib.sha256(text.encode()).hexdigest()[:LENGTH]


def file_sha256(path: Path) -> str:
    """The whole SHA-256 of a file, in hex."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
