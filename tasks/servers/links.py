"""Addresses of pages in Prefect's and MLflow's UIs: the team's own servers, or else those of `uncloak up`."""

from urllib.parse import urlsplit

import mlflow
from mlflow.entities import RunInfo
from prefect.settings import get_current_settings

from uncloak.tasks.servers.presence import PREFECT_PORT, ServerRecord
from uncloak.tasks.servers.server import LOOPBACK
from uncloak.warehouse.settings import Settings


def flow_run(run_id: str | None = None) -> str:
    """The page of a flow run, or without an id the list of runs."""
    server = _without_login(get_current_settings().ui_url or f"http://{LOOPBACK}:{PREFECT_PORT}")
    return f"{server}/runs/flow-run/{run_id}" if run_id else f"{server}/runs"


def mlflow_run(settings: Settings, run: RunInfo) -> str:
    """The page of a run in the MLflow store that is open."""
    server = mlflow.get_tracking_uri()
    if urlsplit(server).scheme not in ("http", "https"):
        server = f"http://{LOOPBACK}:{ServerRecord(settings).mlflow_port()}"
    return f"{_without_login(server)}/#/experiments/{run.experiment_id}/runs/{run.run_id}"


def _without_login(url: str) -> str:
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl().rstrip("/")
