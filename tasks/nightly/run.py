"""One scoring run: what it has done, what went wrong, and its row in `nights`."""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from typing import Any

from uncloak.tasks.faults import describe, quoting_no_post
from uncloak.tasks.nightly.model_run import Outcome
from uncloak.warehouse.crawl.ingest import Counts
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.scores.nights import RunRow, finish_run
from uncloak.warehouse.scores.run_folder import only_run
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.storage.store import Warehouse
from uncloak.warehouse.tables.scores import NIGHTS

log = logging.getLogger(__name__)


@dataclass
class ScoringRun:
    """What one run of `score-posts` has done so far."""

    id: str
    started_at: datetime
    inbox: bool
    """Whether the champions score the inbox, as in the nightly."""
    ingested: Counts = field(default_factory=Counts)
    outcomes: list[Outcome] = field(default_factory=list)
    """Empty unless the run got as far as scoring."""
    flagged: int = 0
    problems: list[str] = field(default_factory=list)
    cause: UncloakError | None = None
    """The first error that was contained, for its traceback."""

    @property
    def scored(self) -> dict[str, Counter[str]]:
        """For each model version, its new rows by status, and how many of them are flagged."""
        return {str(outcome.version): outcome.counts for outcome in self.outcomes}

    def add(self, outcomes: list[Outcome]) -> None:
        """Take in what the versions did."""
        self.outcomes = outcomes
        self.flagged = sum(outcome.counts["flagged"] for outcome in outcomes)
        self.problems[:0] = [problem for outcome in outcomes for problem in outcome.problems]

    @contextmanager
    def containing(self, what: str = "") -> Iterator[None]:
        """If the block fails, note that as a problem, and go on after it."""
        try:
            with quoting_no_post():
                yield
        except UncloakError as error:
            self.problems.append(f"{what} {error}".strip())
            self.cause = self.cause or error

    def row(self) -> RunRow:
        """Its row in `nights`, were it to end now."""
        models: list[dict[str, Any]] = [
            {
                "model": outcome.version.name,
                "model_version": outcome.version.number,
                "scored": outcome.counts["ok"],
                "flagged": outcome.counts["flagged"],
                "backlog": outcome.backlog,
                "audit": outcome.audit,
            }
            for outcome in self.outcomes
        ]
        return {
            "run_id": self.id,
            "started_at": self.started_at,
            "finished_at": datetime.now(UTC),
            "inbox": self.inbox,
            **asdict(self.ingested),
            "scored": sum(model["scored"] for model in models),
            "flagged": self.flagged,
            "backlog": sum(model["backlog"] for model in models),
            "models": models,
            "problems": [problem.encode(errors="backslashreplace").decode() for problem in self.problems],
        }


@contextmanager
def scoring_run(run_id: str, inbox: bool, settings: Settings) -> Iterator[ScoringRun]:
    """Be the only scoring run. Its row is written first, so that even a kill shows. With any problem it fails last."""
    warehouse = Warehouse(settings.home)
    with quoting_no_post(), only_run(warehouse):
        run = ScoringRun(run_id, datetime.now(UTC), inbox)
        with warehouse.lock():
            warehouse.append(NIGHTS, NIGHTS.from_rows([run.row() | {"finished_at": None}]))
        try:
            yield run
        except BaseException as error:
            run.problems.append(f"It was stopped. {describe(error)}")
            raise
        finally:
            with warehouse.lock():
                finish_run(warehouse, row := run.row())
    if run.problems:
        first, *others = row["problems"]
        for other in others:
            log.error("%s", other)
        notes = [f"{len(others)} more failed."] if others else []
        notes += ["All else was done."] if run.outcomes else []
        raise UncloakError(f"{first} ({' '.join(notes)})" if notes else first) from run.cause
