"""One model version's work in one run: audit its fast tier, hand out its backlog in shards, commit what comes back."""

import logging
import time
import uuid
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import polars as pl
from tqdm import tqdm

from uncloak.tasks.registry import Registry, Version
from uncloak.tasks.shards import Model, audit_shard, score_shard
from uncloak.tasks.workers import Workers
from uncloak.warehouse.backlog import Backlog
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.store import Warehouse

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


class Shift:
    def __init__(self, version: Version, backlog: Backlog, settings: Settings) -> None:
        self.version, self.backlog, self.outcome = version, backlog, Outcome(version)
        self._settings = settings
        self._model: Model | None = None
        self._taken = 0

    def work(self, workers: Workers, until: float) -> None:
        """Score fresh posts until the clock reaches `until`. Urgent posts and a first shard are scored even so."""
        self._model = self._model or self._audited(workers)
        log.info("Scoring %s posts with %s", f"{self.backlog.fresh:,}", self.version)
        flying: deque[Callable[[], int]] = deque()
        began, done = time.time(), 0
        with tqdm(desc=str(self.version), total=self.backlog.fresh, unit="post", leave=False, disable=None) as progress:
            while True:
                slots = workers.slots
                while len(flying) < slots and (size := self._next_size(done, began, until, slots)):
                    flying.append(self._submit(workers, self._model, size))
                if not flying:
                    return
                progress.update(committed := flying.popleft()())
                done += committed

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
            audit = self.outcome.audit = workers.submit(audit_shard, model=model, shard=sample)()
            if audit and not audit["passed"]:
                log.warning(
                    "%s: on %d of %d posts the fast tier disagreed with the full model, which scores alone.",
                    *(self.version, audit["disagreed"], audit["checked"]),
                )
                return replace(model, fast_tier=False)
        return model

    def _next_size(self, done: int, began: float, until: float, slots: int) -> int:
        """As many posts as the pace so far fits into the time left, so that a slow model stops close to `until`."""
        now = time.time()
        if not self.backlog.fresh:
            return 0
        if until == float("inf"):
            return SHARD_POSTS
        if (urgent := self.backlog.urgent - self._taken) > 0:
            return min(urgent, SHARD_POSTS)
        if now >= until and self._taken:
            return 0
        fitting = int(done / max(now - began, 1e-3) * (until - now) / slots)
        return min(max(fitting, SMALLEST_SHARD), SHARD_POSTS)

    def _submit(self, workers: Workers, model: Model, size: int) -> Callable[[], int]:
        """Returns the function that waits for the shard, commits it and counts its posts."""
        posts = self.backlog.take(size)
        self._taken += len(posts)
        shard = self._stage(posts)
        scored = shard.with_suffix(".scored")
        wait = workers.submit(score_shard, model=model, shard=shard, out=scored)

        def commit() -> int:
            wait()
            rows = pl.read_parquet(scored, glob=False)
            self.outcome.counts += self.backlog.commit(rows)
            shard.unlink()
            scored.unlink()
            return len(rows)

        return commit

    def _stage(self, posts: pl.DataFrame) -> Path:
        # A worker of a killed run may still be writing, so no name is used twice.
        shard = Warehouse(self._settings.home).scratch / f"{uuid.uuid4().hex}.shard"
        posts.write_parquet(shard, compression="lz4", statistics=False)
        return shard
