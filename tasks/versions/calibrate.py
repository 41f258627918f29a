"""Derives a version whose scores and threshold fit the team's own crawl."""

import logging
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from uncloak.models.bundle import Bundle
from uncloak.models.training import operating_point
from uncloak.tasks.registry.promotion import predict
from uncloak.tasks.registry.versions import Registry, Version
from uncloak.tasks.step import step
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.review import reviews
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.storage.store import Warehouse

log = logging.getLogger(__name__)


@step
def calibrate_bundle(version: Version, precision: float, out: Path, settings: Settings) -> Bundle:
    """Write a copy of the version's bundle that is calibrated on the reviewed random sample.

    The sample is scored afresh, so it serves any version that has not learned from it.
    """
    if version.reads_bio:
        raise UncloakError(f"{version} scores reclaimed use, and review sheets only say what is hateful.")
    bundle = Bundle(Registry(settings).bundle_folder(version))
    learned = pq.read_table(bundle.splits, filters=[("split", "=", "train"), ("corpus", "=", reviews.CORPUS)])
    sample = reviews.random_sample(Warehouse(settings.home), version.languages, set(learned["text_key"].to_pylist()))
    scores = np.array([prediction.score or 0 for prediction in predict(bundle, sample, settings)])
    hateful = np.array([bool(example.gold.score) for example in sample])
    trained = operating_point.trained_thresholds(bundle)
    point = operating_point.fit(scores, hateful, precision, bundle.manifest.thresholds, trained)
    log.info("%s", point)
    with bundle.derive(out) as derived:
        point.save(derived)
    return Bundle(out)
