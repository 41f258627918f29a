"""Publishes the report: as a file, in MLflow, and as a link on the flow run."""

import logging
from pathlib import Path

from mlflow.entities import RunInfo
from prefect.artifacts import create_link_artifact
from prefect.runtime import flow_run

from uncloak.tasks.faults import quoting_no_post
from uncloak.tasks.registry.versions import Registry
from uncloak.tasks.report.render import write_report
from uncloak.tasks.servers import links
from uncloak.tasks.step import step
from uncloak.warehouse.scores.nights import RunRow
from uncloak.warehouse.settings import Settings

log = logging.getLogger(__name__)

EXPERIMENT = "uncloak-reports"
"""A run a night would crowd the trainings out of their own experiment's list."""
_FLOW_RUN = "prefect.flow_run_id"


@step
@quoting_no_post()
def publish_report(settings: Settings, run: RunRow | None = None) -> Path:
    """Write the report of `run`, log it to MLflow and link it. Call it under the warehouse lock."""
    path, registry = write_report(settings, run), Registry(settings)
    log.info("Report: %s", path)
    client, experiment = registry.client, registry.experiment_id(EXPERIMENT)
    logged = client.create_run(experiment, tags={_FLOW_RUN: flow_run.id}, run_name=f"report {path.stem}").info
    client.log_artifact(logged.run_id, str(path), "report")
    client.set_terminated(logged.run_id)
    create_link_artifact(_link(logged, settings), "The report", key="morning-report", description=f"Also at `{path}`")
    return path


def report_link(flow_run_id: str, settings: Settings) -> str | None:
    """The address of the report that a flow run published, if it did."""
    registry = Registry(settings)
    published = f"tags.`{_FLOW_RUN}` = '{flow_run_id}' AND attributes.status = 'FINISHED'"
    runs = registry.client.search_runs([registry.experiment_id(EXPERIMENT)], published)
    return _link(runs[0].info, settings) if runs else None


def _link(run: RunInfo, settings: Settings) -> str:
    """The address of MLflow's copy, since a browser does not follow a link from a web page to a file."""
    return f"{links.mlflow_run(settings, run)}/artifacts/report/{run.run_name.removeprefix('report ')}.html"
