"""Points Prefect and MLflow at the home folder and turns their telemetry off. Call it before importing either."""

import atexit
import os
import socket
import sys
import tomllib
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import getproxies

from uncloak.tasks.servers.presence import PREFECT_PORT, ServerRecord, announce_command
from uncloak.tasks.servers.server import LOOPBACK, STARTUP_SECONDS, server
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.settings import Settings

_LOOPBACK_NAMES = (LOOPBACK, "localhost", "::1")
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
    # Dask cannot be told to check Host and Origin, so a local cluster serves no pages.
    "DASK_DISTRIBUTED__SCHEDULER__HTTP__ROUTES": "[]",
    "DASK_DISTRIBUTED__WORKER__HTTP__ROUTES": "[]",
    "MLFLOW_CONFIGURE_LOGGING": "false",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "3",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "PREFECT_LOGGING_COLORS": "false",  # A command's output passes no escape sequence on.
    "PREFECT_LOGGING_EXTRA_LOGGERS": "uncloak",
    "PREFECT_LOGGING_TO_API_WHEN_MISSING_FLOW": "ignore",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    "TRANSFORMERS_VERBOSITY": "error",
    # Polars' allocator would keep each query's freed memory through the next few, and for each thread apart.
    "_RJEM_MALLOC_CONF": "narenas:1,dirty_decay_ms:50,muzzy_decay_ms:0",
}


def configure(settings: Settings, serve_on: int | None = None) -> bool:
    """Set the environment up, and return whether Prefect's server is the home's own and not a team's.

    The home's own is that of a running `uncloak up`, or else a temporary one. `uncloak up` itself gives its port as
    `serve_on`.
    """
    settings.home.make_private()
    configure_libraries()
    announce_command(settings.home)
    running = ServerRecord(settings).live_url()
    if team_url := os.environ.get("PREFECT_API_URL") or (not running and _profile_url()):
        os.environ["PREFECT_API_URL"] = team_url
        return False
    os.environ["PREFECT_HOME"] = str(settings.home.prefect)
    for choice_of_profile in ("PREFECT_PROFILE", "PREFECT_PROFILES_PATH"):
        os.environ.pop(choice_of_profile, None)
    if serve_on:
        os.environ["PREFECT_API_URL"] = f"http://{LOOPBACK}:{serve_on}/api"
    else:
        os.environ["PREFECT_API_URL"] = running or _temporary_url(settings)
    return True


def configure_libraries() -> None:
    """Make the libraries quiet and private. This part of `configure` touches no file and starts nothing."""
    os.environ.update(_DEFAULTS | dict(os.environ) | _PRIVATE)
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    _keep_loopback_off_proxies()


def wake_prefect() -> None:
    """Have a temporary server start while this process imports."""
    url = urlsplit(os.environ["PREFECT_API_URL"])
    if url.hostname == LOOPBACK and url.port:
        port_is_open(url.port)


def embedded_mlflow_uri(settings: Settings) -> str:
    """The tracking URI of the home's own MLflow store."""
    return f"sqlite:///{settings.home.mlflow_database}"


def port_is_open(port: int) -> bool:
    """Whether something listens at this port of loopback."""
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


def _temporary_url(settings: Settings) -> str:
    until_exit = ExitStack()
    port = until_exit.enter_context(server("temporary-prefect", 0, settings.home))
    atexit.register(until_exit.close)  # Registered before Prefect's own hooks, so it runs after them.
    os.environ.setdefault("PREFECT_API_REQUEST_TIMEOUT", str(STARTUP_SECONDS))
    os.environ.setdefault("PREFECT_UI_URL", f"http://{LOOPBACK}:{PREFECT_PORT}")  # Where `uncloak up` shows its runs.
    return f"http://{LOOPBACK}:{port}/api"


def _profile_url() -> str | None:
    """The server of the user's active Prefect profile. Asking Prefect would fix its settings before we set them."""
    prefect_home = Path(os.environ.get("PREFECT_HOME") or "~/.prefect").expanduser()
    file = Path(os.environ.get("PREFECT_PROFILES_PATH") or prefect_home / "profiles.toml")
    try:
        stored = tomllib.loads(file.read_text("utf-8"))
    except FileNotFoundError:
        return None
    except ValueError as error:
        raise UncloakError(f"Cannot read the Prefect profiles in {file}: {error}.") from error
    active = os.environ.get("PREFECT_PROFILE") or stored.get("active")
    url: str = stored.get("profiles", {}).get(active, {}).get("PREFECT_API_URL", "")
    address = urlsplit(url)
    # Prefect offers to store its local address in the profile, and that is also the address of `uncloak up`.
    if address.hostname in _LOOPBACK_NAMES and address.port and not port_is_open(address.port):
        return None
    return url or None


def _keep_loopback_off_proxies() -> None:
    """Exempt loopback, in both letter cases, since libraries differ in which they read. All else keeps its proxy."""
    proxies = getproxies()
    if not proxies or proxies.get("no") == "*":
        return
    exempt = proxies.get("no", "").replace(",", " ").split()
    proxies["no"] = ",".join(dict.fromkeys([*exempt, *_LOOPBACK_NAMES]))
    for scheme in proxies.keys() & {"http", "https", "all", "no"}:
        # Desktops write socks://, which httpx refuses even for a request that would not use it.
        value = proxies[scheme].replace("socks://", "socks5://")
        os.environ[f"{scheme}_proxy"] = os.environ[f"{scheme.upper()}_PROXY"] = value
