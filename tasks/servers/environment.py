"""Points Prefect and MLflow at the home folder and turns their telemetry off. Call it before importing either."""

import json
import os
import socket
import sys
from pathlib import Path

from filelock import FileLock, Timeout

from uncloak.tasks.servers import temporary_prefect
from uncloak.warehouse.settings import Settings

LOOPBACK = "127.0.0.1"
PREFECT_PORT, MLFLOW_PORT = 4200, 5000

_PRIVATE = {
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "DISABLE_SAFETENSORS_CONVERSION": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
}
_DEFAULTS = {
    "MLFLOW_CONFIGURE_LOGGING": "false",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "3",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "PREFECT_LOGGING_EXTRA_LOGGERS": "uncloak",
    "PREFECT_LOGGING_TO_API_WHEN_MISSING_FLOW": "ignore",
    "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": f"http://{LOOPBACK}:{PREFECT_PORT}",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    "TRANSFORMERS_VERBOSITY": "error",
    # Polars' allocator would keep each query's freed memory through the next few, and for each thread apart.
    "_RJEM_MALLOC_CONF": "narenas:1,dirty_decay_ms:50,muzzy_decay_ms:0",
}
_temporary_port = 0


def configure(settings: Settings) -> None:
    os.environ.update(_DEFAULTS | dict(os.environ) | _PRIVATE)
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    if not os.environ.get("PREFECT_API_URL"):
        settings.home.prefect.mkdir(parents=True, exist_ok=True)
        os.environ["PREFECT_HOME"] = str(settings.home.prefect)
        os.environ["PREFECT_API_URL"] = ServerRecord(settings).live_url() or _temporary_url(settings)


def wake_prefect() -> None:
    """Have the temporary server, if there is one, start while this process imports."""
    if _temporary_port:
        port_is_open(_temporary_port)


def _temporary_url(settings: Settings) -> str:
    global _temporary_port
    _temporary_port = temporary_prefect.reserve(LOOPBACK, settings.home.logs / "temporary-prefect.log")
    os.environ.setdefault("PREFECT_API_REQUEST_TIMEOUT", str(temporary_prefect.STARTUP_SECONDS))
    os.environ.setdefault("PREFECT_UI_URL", f"http://{LOOPBACK}:{PREFECT_PORT}")  # Where `uncloak up` shows its runs.
    return f"http://{LOOPBACK}:{_temporary_port}/api"


def embedded_mlflow_uri(settings: Settings) -> str:
    return f"sqlite:///{settings.home.mlflow_database}"


class ServerRecord:
    """How `uncloak up` tells commands in the same home to use its Prefect server, and not start their own."""

    def __init__(self, settings: Settings) -> None:
        self.path: Path = settings.home.server_record
        self.lock = FileLock(self.path.with_suffix(".lock"))

    def announce(self, url: str, mlflow_port: int) -> None:
        self.path.write_text(json.dumps({"prefect_api_url": url, "mlflow_port": mlflow_port}))

    def mlflow_port(self) -> int:
        return (json.loads(self.path.read_bytes()) if self.path.exists() else {}).get("mlflow_port", MLFLOW_PORT)

    def live_url(self) -> str | None:
        if not self.path.exists():
            return None
        try:
            with self.lock.acquire(blocking=False):
                return None  # Left by a killed server.
        except Timeout:
            return json.loads(self.path.read_bytes())["prefect_api_url"]


def port_is_open(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0
