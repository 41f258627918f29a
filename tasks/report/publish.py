"""Publishes the report: as a file, in MLflow, and as a link on the flow run."""

import logging
from pathlib import Path
from urllib.parse import urlsplit

import mlflow
from prefect.artifacts import create_link_artifact
from prefect.runtime import flow_run

from uncloak.tasks.faults import quoting_no_post
from uncloak.tasks.registry.versions import Registry
from uncloak.tasks.report.render import write_report
from uncloak.tasks.servers.environment import LOOPBACK, ServerRecord
from uncloak.tasks.step import step
from uncloak.warehouse.scores.nights import RunRow
from uncloak.warehouse.settings import Settings

log = logging.getLogger(__name__)


@step
@quoting_no_post()
def publish_report(settings: Settings, run: RunRow | None = None) -> Path:
    """Write the report of `run`, log it to MLflow and link it. Call it under the warehouse lock."""
    path, registry = write_report(settings, run), Registry(settings)
    log.info("Report: %s", path)
    client, experiment = registry.client, registry.experiment_id()
    tags = {"prefect.flow_run_id": flow_run.id}
    run_id = client.create_run(experiment, tags=tags, run_name=f"report {path.stem}").info.run_id
    client.log_artifact(run_id, str(path), "report")
    client.set_terminated(run_id)
    # A browser does not follow a link from a web page to a file, so it goes to MLflow's copy.
    link = f"{_mlflow_ui(settings)}/#/experiments/{experiment}/runs/{run_id}/artifacts/report/{path.name}"
    create_link_artifact(link, "The report", key="morning-report", description=f"Also at `{path}`")
    return path


def _mlflow_ui(settings: Settings) -> str:
    """The team's server, without any password in its address, or else the one that `uncloak up` starts."""
    server = urlsplit(mlflow.get_tracking_uri())
    if server.scheme not in ("http", "https"):
        return f"http://{LOOPBACK}:{ServerRecord(settings).mlflow_port()}"
    return server._replace(netloc=server.netloc.rpartition("@")[2]).geturl().rstrip("/")
