"""One model version's work in one run: audit its fast tier, hand out its backlog in shards, commit what comes back."""

import logging
import math
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tqdm import tqdm

from uncloak.tasks.faults import describe
from uncloak.tasks.nightly.shards import Model, audit_shard, score_shard
from uncloak.tasks.nightly.workers import Workers
from uncloak.tasks.registry.versions import Registry, Version
from uncloak.warehouse.errors import printable_path
from uncloak.warehouse.scores.backlog import Backlog
from uncloak.warehouse.settings import Settings

log = logging.getLogger(__name__)

AUDIT_POSTS = 4000
SHARD_POSTS = 4096
SMALLEST_SHARD = 128


@dataclass(frozen=True)
class Outcome:
    """What one version did in a run."""

    version: Version
    counts: Counter[str]
    """The new rows by status, and how many of them are flagged."""
    backlog: int
    audit: dict[str, Any] | None
    broken: bool
    """Whether the model itself failed, and not only on some posts."""
    problems: list[str]


class ModelRun:
    """One version's part in a scoring run."""

    def __init__(self, version: Version, backlog: Backlog, settings: Settings) -> None:
        self.version, self.backlog = version, backlog
        self.failure: str | None = None
        """Why the model stopped scoring, if it did."""
        self._settings = settings
        self._model: Model | None = None
        self._audit: dict[str, Any] | None = None
        self._has_begun = False

    @property
    def has_work(self) -> bool:
        """Whether it has posts to score, and can."""
        return bool(self.backlog.fresh) and not self.failure

    def work(self, workers: Workers, until: float) -> None:
        """Score fresh posts until the clock reaches `until`. Urgent posts and a first shard are scored even so."""
        try:
            self._model = self._model or self._audited(workers)
            log.info("Scoring %s posts with %s", f"{self.backlog.fresh:,}", self.version)
            calls = ({"model": self._model, "shard": shard} for shard in self._shards(until, workers.slots))
            left = len(self.backlog)
            with tqdm(desc=str(self.version), total=self.backlog.fresh, unit="post", leave=False, disable=None) as bar:
                for scored in workers.run(score_shard, calls):
                    self.backlog.commit(scored)
                    bar.update(left - len(self.backlog) - bar.n)
        except Exception as error:
            self.failure = f"{self.version} could not score. {describe(error)}"

    def finish(self) -> Outcome:
        """Commit the rows that need no model, and sum up."""
        backlog = self.backlog
        backlog.commit_the_rest()
        problems = [self.failure] if self.failure else []
        if backlog.failures:
            source, post_id, error = backlog.failures[0]
            problems.append(
                f"{self.version} failed on {len(backlog.failures):,} posts, such as "
                f"{printable_path(f'{source} {post_id}')}: {error} They have the status `failed`; each run tries again."
            )
        return Outcome(self.version, backlog.counts, len(backlog), self._audit, bool(self.failure), problems)

    def _audited(self, workers: Workers) -> Model:
        """The model to score with: without its fast tier, if that fails the audit."""
        settings = self._settings
        folder = Registry(settings).bundle_folder(self.version)
        model = Model(folder, settings.device, settings.precision, settings.fast_tier)
        if model.fast_tier:
            (self._audit,) = workers.run(audit_shard, [{"model": model, "shard": self.backlog.sample(AUDIT_POSTS)}])
        if self._audit and not self._audit["passed"]:
            log.warning(
                "%s: the fast tier did not pass its audit (%d of %d posts differ), so the full model scores alone.",
                *(self.version, self._audit["disagreed"], self._audit["checked"]),
            )
            return replace(model, fast_tier=False)
        return model

    def _shards(self, until: float, slots: int) -> Iterator[Path]:
        """The shards of one turn. Each is what the pace so far fits into the time left before `until`."""
        began, left = time.time(), len(self.backlog)
        while self.backlog.fresh:
            now = time.time()
            if until == math.inf:
                size = SHARD_POSTS
            elif self.backlog.urgent:
                size = self.backlog.urgent
            elif now < until or not self._has_begun:
                pace = (left - len(self.backlog)) / max(now - began, 1e-3)
                size = max(int(pace * (until - now) / slots), SMALLEST_SHARD)
            else:
                return
            self._has_begun = True
            yield self.backlog.take(min(size, SHARD_POSTS))
