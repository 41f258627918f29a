"""Publishes the morning report: as a file, in MLflow, and as a link on the flow run."""

import logging
from pathlib import Path

import mlflow
from prefect.artifacts import create_link_artifact
from prefect.runtime import flow_run

from uncloak.tasks.environment import LOOPBACK
from uncloak.tasks.registry import Registry
from uncloak.tasks.report import write_report
from uncloak.tasks.step import step
from uncloak.warehouse.settings import Settings

log = logging.getLogger(__name__)


@step
def publish_report(settings: Settings) -> Path:
    """Call it while holding the warehouse lock."""
    path, registry = write_report(settings), Registry(settings)
    log.info("Report: %s", path)
    experiment = registry.experiment_id()
    run = registry.client.create_run(
        experiment, tags={"prefect.flow_run_id": flow_run.id}, run_name=f"report {path.stem}"
    )
    registry.client.log_artifact(run.info.run_id, str(path), "report")
    registry.client.set_terminated(run.info.run_id)
    # A browser does not follow a link from a web page to a file, so it goes to MLflow's copy.
    server = uri if (uri := mlflow.get_tracking_uri()).startswith("http") else f"http://{LOOPBACK}:5000"
    link = f"{server}/#/experiments/{experiment}/runs/{run.info.run_id}/artifacts/report/{path.name}"
    create_link_artifact(link, "The morning report", key="morning-report", description=f"Also at `{path}`")
    return path
