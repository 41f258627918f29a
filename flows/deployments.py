"""The deployments. Each runs the same flow, with the same parameters, as its command."""

from collections.abc import Sequence
from typing import Any

from prefect import serve
from prefect.deployments.runner import RunnerDeployment
from prefect.schedules import Cron
from prefect.types.entrypoint import EntrypointType

from uncloak.flows.lexicon import refresh_lexicon
from uncloak.flows.score import score_posts
from uncloak.flows.train import train_model
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.settings import Settings


def deployments(settings: Settings) -> list[RunnerDeployment]:
    try:
        nightly = Cron(settings.cron, timezone=settings.zone.key)
    except ValueError as error:
        raise UncloakError(f"UNCLOAK_CRON={settings.cron!r} is not a cron expression such as '0 2 * * *'.") from error
    shared: dict[str, Any] = {"entrypoint_type": EntrypointType.MODULE_PATH, "concurrency_limit": 1}
    return [
        RunnerDeployment.from_flow(score_posts, "nightly", schedule=nightly, **shared),
        RunnerDeployment.from_flow(train_model, "retrain", **shared),
        RunnerDeployment.from_flow(refresh_lexicon, "refresh", **shared),
    ]


def serve_forever(served: Sequence[RunnerDeployment]) -> None:
    # Left active, the schedule makes up for a night that fell while this process was down.
    serve(*served, pause_on_shutdown=False, print_starting_message=False)
