"""The task that registers a bundle, which is the one way into the registry."""

import logging
from dataclasses import dataclass
from pathlib import Path

from uncloak.models.bundle import Bundle
from uncloak.models.metrics.measures import Metrics
from uncloak.models.training.operating_point import OperatingPoint
from uncloak.tasks.registry import tracking
from uncloak.tasks.registry.champions import Champions
from uncloak.tasks.registry.promotion import Decision, check_promotion
from uncloak.tasks.registry.shared_weights import share_weights
from uncloak.tasks.registry.versions import CHALLENGER, CHAMPION
from uncloak.tasks.request import Request
from uncloak.tasks.step import step
from uncloak.warehouse.settings import Settings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Registered:
    """A new version, its figures, and what the promotion check decided."""

    name: str
    version: int
    licence: str
    metrics: dict[str, Metrics]
    decision: Decision


@step
def register_bundle(folder: Path, name: str, settings: Settings, request: Request | None = None) -> Registered:
    """Register a bundle, and promote it if it passes the promotion check. Call it inside `tracking.tracked_run`.

    `request` is what a retraining will repeat. It defaults to the bundle's own, whose paths are those of its training.
    """
    champions, bundle = Champions(settings), Bundle(folder)
    registry = champions.registry
    with champions.lock():
        version = tracking.register(registry, bundle, name, request)
        champions.hold(version, "Its comparison with the champion has not finished.")
        share_weights(settings.home)
        if point := OperatingPoint.of(bundle):
            registry.tag(version, point.tags())
        decision = check_promotion(version, registry, settings)
        if decision.promoted:
            champions.promote(version, decision.reason)
        else:
            champions.hold(version, decision.reason)
    log.info("Registered %s as %s. %s", version, CHAMPION if decision.promoted else CHALLENGER, decision.reason)
    return Registered(name, version.number, bundle.manifest.lineage.licence, bundle.manifest.metrics, decision)
