"""The deployments. Each runs the same flow, with the same parameters, as its command."""

import socket
from dataclasses import dataclass
from itertools import count
from typing import Any, Self
from uuid import uuid4

from prefect import Flow, get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowFilter
from prefect.client.schemas.responses import DeploymentResponse
from prefect.deployments.runner import RunnerDeployment
from prefect.exceptions import ObjectNotFound
from prefect.schedules import Cron, Schedule
from prefect.types.entrypoint import EntrypointType

from uncloak.flows.lexicon import refresh_lexicon
from uncloak.flows.score import score_posts
from uncloak.flows.train import train_model
from uncloak.tasks.servers import recovery
from uncloak.tasks.servers.presence import oldest_command
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.fingerprint import fingerprint
from uncloak.warehouse.home import Home
from uncloak.warehouse.settings import Settings

FLOWS: dict[str, Flow[..., Any]] = {"nightly": score_posts, "retrain": train_model, "refresh": refresh_lexicon}


@dataclass(frozen=True)
class Owner:
    """The two tags that say which home a deployment belongs to."""

    identity: str
    """Survives a move on the same disk and a new host name, as in a container. A copy has another."""
    place: str
    """The host and the path, which survive a restore from a backup."""

    @classmethod
    def of(cls, home: Home) -> Self:
        """The tags of a home."""
        file = home.prefect / "identity"
        if not file.exists():
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(uuid4().hex)
        identity = fingerprint(file.read_text(), file.stat().st_ino)[:8]
        return cls(f"uncloak-home:{identity}", f"uncloak-at:{socket.gethostname()}:{home.root}")

    def owns(self, deployment: DeploymentResponse) -> bool:
        """Whether the deployment was last served by this home."""
        return self.identity in deployment.tags or self.place in deployment.tags


def nightly_schedule(settings: Settings) -> Schedule:
    """When the nightly runs."""
    try:
        return Cron(settings.cron, timezone=settings.zone.key)
    except ValueError as error:
        raise UncloakError(f"UNCLOAK_CRON={settings.cron!r} is not a cron expression such as '0 2 * * *'.") from error


def prepare_deployments(home: Home, schedule: Schedule, own_server: bool) -> list[RunnerDeployment]:
    """Recover from however the last `uncloak up` stopped, and return the deployments to serve, in order."""
    owner, served = Owner.of(home), []
    tags = [owner.identity, owner.place]
    with get_client(sync_client=True) as client:
        suffix = "" if own_server else _suffix(client, owner)
        if own_server:  # On a team's server, a command's run may be another home's.
            recovery.end_command_runs(client, before=oldest_command(home))
        for name, flow in FLOWS.items():
            if earlier := _find(client, f"{flow.name}/{name}{suffix}"):
                recovery.end_deployed_runs(client, earlier, None if own_server else tags)
                if _was_elsewhere(earlier, home):
                    recovery.cancel_waiting_runs(client, earlier)
                if flow is score_posts:
                    recovery.make_up_for_nights(client, earlier)
            deployment = RunnerDeployment.from_flow(
                flow,
                name + suffix,
                schedule=schedule if flow is score_posts else None,
                concurrency_limit=1,
                tags=tags,
                entrypoint_type=EntrypointType.MODULE_PATH,
            )
            deployment.entrypoint = f"uncloak.flows.worker.{flow.fn.__name__}"
            served.append(deployment)
    return served


def _suffix(client: SyncPrefectClient, owner: Owner) -> str:
    """On a shared server the first home has the plain names, the second `nightly-2`, and so on. Each keeps its own."""
    nightlies = client.read_deployments(flow_filter=FlowFilter.model_validate({"name": {"any_": [score_posts.name]}}))
    for deployment in nightlies:
        if deployment.name.startswith("nightly") and owner.owns(deployment):
            return deployment.name.removeprefix("nightly")
    taken = {deployment.name for deployment in nightlies if _has_owner(deployment)}
    if "nightly" not in taken:
        return ""
    return next(f"-{number}" for number in count(2) if f"nightly-{number}" not in taken)


def _has_owner(deployment: DeploymentResponse) -> bool:
    """Release 0.3.1 set no tags."""
    return any(tag.startswith("uncloak-home:") for tag in deployment.tags)


def _was_elsewhere(deployment: DeploymentResponse, home: Home) -> bool:
    return _has_owner(deployment) and not any(tag.endswith(f":{home.root}") for tag in deployment.tags)


def _find(client: SyncPrefectClient, name: str) -> DeploymentResponse | None:
    try:
        return client.read_deployment_by_name(name)
    except ObjectNotFound:
        return None
