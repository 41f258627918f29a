"""What `uncloak up` puts right in Prefect before it serves, whatever stopped it last time."""

import logging
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import GlobalConcurrencyLimitUpdate
from prefect.client.schemas.filters import FlowRunFilter, TaskRunFilter
from prefect.client.schemas.objects import FlowRun
from prefect.client.schemas.responses import DeploymentResponse
from prefect.client.schemas.sorting import FlowRunSort
from prefect.states import Cancelled, Crashed

log = logging.getLogger(__name__)

_IN_PROGRESS = {"type": {"any_": ["PENDING", "RUNNING", "CANCELLING"]}}
_WAITING = {"type": {"any_": ["SCHEDULED"]}}
_SHUT_DOWN = "Runner is shutting down."  # What Prefect says of the runs that it cancels on a SIGTERM.


def end_deployed_runs(client: SyncPrefectClient, deployment: DeploymentResponse, tags: list[str] | None) -> None:
    """Mark a deployment's runs in progress as crashed, and free its slot. Given tags, only runs that have one.

    Their processes stopped with the last `uncloak up`. Prefect stores how many slots are taken, but keeps in memory
    when they expire, so a server that is killed never frees them.
    """
    tagged = {"any_": tags} if tags else None
    _crash(client, _runs(client, deployment_id={"any_": [deployment.id]}, state=_IN_PROGRESS, tags=tagged))
    if limit := deployment.global_concurrency_limit:
        client.update_global_concurrency_limit(limit.name, GlobalConcurrencyLimitUpdate(active_slots=0))


def end_command_runs(client: SyncPrefectClient, before: datetime) -> None:
    """Mark as crashed the runs in progress that commands began before a time."""
    _crash(client, _runs(client, deployment_id={"is_null_": True}, state=_IN_PROGRESS, start_time={"before_": before}))


def cancel_waiting_runs(client: SyncPrefectClient, deployment: DeploymentResponse) -> None:
    """Cancel the runs that were requested before the home was copied or moved. They may name the original's files."""
    for run in _runs(client, deployment_id={"any_": [deployment.id]}, state=_WAITING):
        if not run.auto_scheduled:
            client.set_flow_run_state(run.id, Cancelled(message="The home was copied or moved."), force=True)


def make_up_for_nights(client: SyncPrefectClient, nightly: DeploymentResponse) -> None:
    """Schedule one run now in place of all those that were missed or cut short. Any run does all that is left."""
    past = {"before_": datetime.now(UTC)}
    due = _runs(client, deployment_id={"any_": [nightly.id]}, state=_WAITING, expected_start_time=past)
    missed = list(filter(_reads_inbox, due))
    if not missed and not _last_was_cut_short(client, nightly):
        return
    replacement = client.create_flow_run_from_deployment(nightly.id)  # First, so that a kill here loses no night.
    log.info("Run %s makes up for the nightly runs that were missed or cut short.", replacement.name)
    for run in missed:
        client.set_flow_run_state(run.id, Cancelled(message=f"Run {replacement.name} takes its place."), force=True)


def _reads_inbox(run: FlowRun) -> bool:
    return run.auto_scheduled or all(value is None for value in run.parameters.values())


def _last_was_cut_short(client: SyncPrefectClient, nightly: DeploymentResponse) -> bool:
    """A run that failed would fail again, and one that a person cancelled stays so."""
    own = FlowRunFilter.model_validate({"deployment_id": {"any_": [nightly.id]}})
    latest = client.read_flow_runs(flow_run_filter=own, sort=FlowRunSort.EXPECTED_START_TIME_DESC)
    for run in filter(_reads_inbox, latest):
        if run.state and (run.state.is_crashed() or run.state.message == _SHUT_DOWN):
            return True
        if run.run_count:
            return False
    return False


def _crash(client: SyncPrefectClient, runs: Sequence[FlowRun]) -> None:
    message = "Its process was gone when `uncloak up` started."
    for run in runs:
        steps = TaskRunFilter.model_validate({"flow_run_id": {"any_": [run.id]}, "state": _IN_PROGRESS})
        for step in client.read_task_runs(task_run_filter=steps):
            client.set_task_run_state(step.id, Crashed(message=message), force=True)
        client.set_flow_run_state(run.id, Crashed(message=message), force=True)
        log.info("Run %s did not finish, and is marked as crashed.", run.name)


def _runs(client: SyncPrefectClient, **conditions: Any) -> list[FlowRun]:
    wanted = FlowRunFilter.model_validate(conditions)
    runs: list[FlowRun] = []
    while page := client.read_flow_runs(flow_run_filter=wanted, sort=FlowRunSort.ID_DESC, offset=len(runs)):
        runs += page
    return runs
