"""One model version's work in one run: audit its fast tier, hand out its backlog in shards, commit what comes back."""

import logging
import math
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import polars as pl
from tqdm import tqdm

from uncloak.tasks.nightly.shards import Model, audit_shard, score_shard
from uncloak.tasks.nightly.workers import Workers
from uncloak.tasks.registry.versions import Registry, Version
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.scores.backlog import Backlog
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.storage.store import Warehouse

log = logging.getLogger(__name__)

AUDIT_POSTS = 400
SHARD_POSTS = 4096
SMALLEST_SHARD = 128


@dataclass
class Outcome:
    version: Version
    counts: Counter[str] = field(default_factory=Counter)
    """The new rows by status, and how many of them are flagged."""
    backlog: int = 0
    audit: dict[str, Any] | None = None
    failure: UncloakError | None = None


class ModelRun:
    def __init__(self, version: Version, backlog: Backlog, settings: Settings) -> None:
        self.version, self.backlog, self.outcome = version, backlog, Outcome(version)
        self._settings = settings
        self._model: Model | None = None
        self._taken = 0

    def work(self, workers: Workers, until: float) -> None:
        """Score fresh posts until the clock reaches `until`. Urgent posts and a first shard are scored even so."""
        self._model = self._model or self._audited(workers)
        log.info("Scoring %s posts with %s", f"{self.backlog.fresh:,}", self.version)
        shards = (self._stage(posts) for posts in self._portions(until, workers.slots))
        with tqdm(desc=str(self.version), total=self.backlog.fresh, unit="post", leave=False, disable=None) as progress:
            for scored in workers.run(score_shard, ({"model": self._model, "shard": shard} for shard in shards)):
                rows = pl.read_parquet(scored, glob=False)
                self.outcome.counts += self.backlog.commit(rows)
                progress.update(len(rows))
                scored.with_suffix(".shard").unlink()
                scored.unlink()

    def finish(self) -> Outcome:
        """Commit the rows that need no model."""
        for source in (self.backlog.repeats, self.backlog.unsupported):
            for rows in source():
                self.outcome.counts += self.backlog.commit(rows)
        self.outcome.backlog = len(self.backlog)
        return self.outcome

    def _audited(self, workers: Workers) -> Model:
        settings = self._settings
        folder = Registry(settings).bundle_folder(self.version)
        model = Model(folder, settings.device, settings.precision, settings.fast_tier)
        if model.fast_tier:
            sample = self._stage(self.backlog.sample(AUDIT_POSTS))
            (audit,) = workers.run(audit_shard, [{"model": model, "shard": sample}])
            self.outcome.audit = audit
            if audit and not audit["passed"]:
                log.warning(
                    "%s: on %d of %d posts the fast tier disagreed with the full model, which scores alone.",
                    *(self.version, audit["disagreed"], audit["checked"]),
                )
                return replace(model, fast_tier=False)
        return model

    def _portions(self, until: float, slots: int) -> Iterator[pl.DataFrame]:
        """Each is what the pace so far fits into the time left, so that even a slow model stops close to `until`."""
        began, backlog = time.time(), len(self.backlog)
        while self.backlog.fresh:
            now, urgent = time.time(), self.backlog.urgent - self._taken
            if until == math.inf:
                size = SHARD_POSTS
            elif urgent > 0:
                size = urgent
            elif now < until or not self._taken:
                pace = (backlog - len(self.backlog)) / max(now - began, 1e-3)
                size = max(int(pace * (until - now) / slots), SMALLEST_SHARD)
            else:
                return
            posts = self.backlog.take(min(size, SHARD_POSTS))
            self._taken += len(posts)
            yield posts

    def _stage(self, posts: pl.DataFrame) -> Path:
        # A worker of a killed run may still be writing, so no name is used twice.
        shard = Warehouse(self._settings.home).scratch / f"{uuid.uuid4().hex}.shard"
        posts.write_parquet(shard, compression="lz4", statistics=False)
        return shard
