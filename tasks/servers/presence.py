"""Which of a home's processes are alive. Each holds a lock, which the system releases when it ends or is killed."""

import atexit
import json
import os
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from uncloak.warehouse.home import Home
from uncloak.warehouse.settings import Settings

PREFECT_PORT, MLFLOW_PORT = 4200, 5000


class ServerRecord:
    """The file in which `uncloak up` tells commands in the same home to use its Prefect server."""

    def __init__(self, settings: Settings) -> None:
        self.path = settings.home.server_record
        self.lock = FileLock(self.path.with_suffix(".lock"))

    def announce(self, url: str, mlflow_port: int) -> None:
        """Write the record. The caller holds `lock` for as long as it is true."""
        self.path.write_text(json.dumps({"prefect_api_url": url, "mlflow_port": mlflow_port, "path": str(self.path)}))

    def mlflow_port(self) -> int:
        """The port of the MLflow UI, or its default while `uncloak up` is not running."""
        return self._read().get("mlflow_port", MLFLOW_PORT)

    def live_url(self) -> str | None:
        """The address of the Prefect API, if `uncloak up` is serving it."""
        return self._read().get("prefect_api_url")

    def _read(self) -> dict[str, Any]:
        try:
            record = json.loads(self.path.read_bytes())
        except (FileNotFoundError, ValueError):  # A power cut can leave it empty.
            return {}
        is_ours = record.get("path") == str(self.path)  # A copy made of hard links shares the original's lock.
        return record if is_ours and _is_held(Path(self.lock.lock_file)) else {}


def announce_command(home: Home) -> None:
    """Say, until this process ends, that it may have flow runs in progress."""
    lock = FileLock(_commands(home) / f"{time.time():.6f}-{os.getpid()}.lock")
    lock.acquire()
    atexit.register(_withdraw, lock)


def oldest_command(home: Home) -> datetime:
    """When the oldest living command began, or now if there is none. A run that is older belongs to no command."""
    began = [time.time()]
    for file in _commands(home).glob("*.lock"):
        if _is_held(file):
            began.append(float(file.name.partition("-")[0]))
        else:
            file.unlink(missing_ok=True)
    return datetime.fromtimestamp(min(began), UTC)


def _commands(home: Home) -> Path:
    return home.prefect / "commands"


def _withdraw(lock: FileLock) -> None:
    Path(lock.lock_file).unlink(missing_ok=True)


def _is_held(lock: Path) -> bool:
    try:
        with FileLock(lock, blocking=False):
            return False
    except Timeout:
        return True
