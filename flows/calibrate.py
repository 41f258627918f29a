"""The `calibrate-model` flow."""

from prefect import flow

from uncloak.models.bundle import Bundle
from uncloak.models.training.calibration_curve import Goal, Target
from uncloak.tasks.registry import tracking
from uncloak.tasks.registry.register import Registered, register_bundle
from uncloak.tasks.registry.versions import Registry
from uncloak.tasks.versions.calibrate import calibrated_copy, champions_point, choose_point, fit_curve, plot_path
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.settings import Settings

FIRST_TARGET = Target("precision", 0.8)


@flow(name="calibrate-model", persist_result=False)
def calibrate_model(
    model: str,
    precision: float | None = None,
    recall: float | None = None,
    flags_per_day: float | None = None,
    dry_run: bool = False,
) -> Registered | None:
    """Fit probability and threshold to the reviewed random sample, and register the result as a new version.

    Without a target, take the champion's, or else a precision of 0.8.

    Args:
        model: NAME, NAME@ALIAS or NAME/VERSION.
        precision: A target: the share of flags that should be right.
        recall: A target: the share of hateful posts that should be flagged.
        flags_per_day: A target: the most flags on an ordinary day.
        dry_run: Only show what each threshold would give.
    """
    given: dict[Goal, float | None] = {"precision": precision, "recall": recall, "flags_per_day": flags_per_day}
    targets = [Target(goal, value) for goal, value in given.items() if value is not None]
    if len(targets) > 1:
        raise UncloakError(f"One threshold meets one target. Choose {' or '.join(map(str, targets))}.")
    settings = Settings.from_env()
    registry = Registry(settings)
    version = registry.resolve(model)
    if targets:
        target = targets[0]
    else:
        target = earlier.asked if (earlier := champions_point(version.name, settings)) else FIRST_TARGET
    bundle, plot = Bundle(registry.bundle_folder(version)), plot_path(version.name, settings)
    point = choose_point(bundle, fit_curve(bundle, target, settings), target, plot)
    if dry_run:
        return None
    with (
        tracking.tracked_run(registry, f"{version} calibrated"),
        calibrated_copy(bundle, point, plot, settings) as copy,
    ):
        tracking.log_inputs(bundle.recipe, bundle.manifest.lineage)
        return register_bundle(copy, version.name, settings, version.request)
