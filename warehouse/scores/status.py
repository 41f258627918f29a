"""How the nightly job is doing, from the warehouse alone."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import polars as pl
from cronsim import CronSim, CronSimError

from uncloak.warehouse.current import current_champions, current_posts
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.storage.store import Warehouse
from uncloak.warehouse.tables.crawl import INGESTS, POSTS
from uncloak.warehouse.tables.scores import NIGHTS

LATE = timedelta(minutes=30)
"""How long after its time a run may start."""
SPIKE_ROWS, SPIKE_SHARE, SPIKE_FACTOR = 10, 0.05, 2
USUAL = timedelta(days=30)

_MACROS = {"@hourly": "0 * * * *", "@daily": "0 0 * * *", "@midnight": "0 0 * * *", "@weekly": "0 0 * * 0"}


@dataclass(frozen=True)
class Status:
    facts: dict[str, str]
    alarms: list[str]


def status(settings: Settings, now: datetime, stale_after: timedelta) -> Status:
    warehouse = Warehouse(settings.home)
    running, ingests = warehouse.is_locked(), warehouse.scan(INGESTS).collect()
    nights = warehouse.scan(NIGHTS).filter("inbox").sort("started_at").collect()
    night = nights.row(-1, named=True) if len(nights) else None
    newest: datetime | None = warehouse.scan(POSTS).select(pl.col("ingested_at").max()).collect().item()
    past = _schedule(settings, now - LATE, reverse=True)
    due, due_before = next(past), next(past)

    def local(time: datetime | None) -> str:
        return f"{time.astimezone(settings.zone):%Y-%m-%d %H:%M %Z}" if time else "never"

    alarms = []
    expected = due_before if running else due  # A run that is still at work has until the next one is due.
    if not night or night["finished_at"] < expected:
        alarms.append(f"Missed night: no run over the inbox has finished since {local(expected)}.")
    if night and night["problems"]:
        alarms.append(f"The last night failed: {' '.join(night['problems'])}")
    if not newest or now - newest > stale_after:
        alarms.append(f"Stale input: no new post in {stale_after / timedelta(hours=1):g} hours.")
    if spike := _spike(ingests, min(due, night["started_at"]) if night else due):
        alarms.append(spike)
    facts = {
        "Home": str(settings.home.root),
        "Champions": ", ".join(f"{name}/{number}" for name, number in sorted(current_champions(warehouse))) or "none",
        "Posts": f"{current_posts(warehouse).select(pl.len()).collect().item():,}; the last arrived {local(newest)}",
        "Last night": f"{local(night['finished_at'])}: {_summary(night)}" if night else "never",
        "Next night": local(next(_schedule(settings, now))) + ("; a run is at work now" if running else ""),
    }
    return Status(facts, alarms)


def _schedule(settings: Settings, start: datetime, reverse: bool = False) -> CronSim:
    try:
        return CronSim(_MACROS.get(settings.cron, settings.cron), start.astimezone(settings.zone), reverse=reverse)
    except CronSimError as error:
        raise UncloakError(f"UNCLOAK_CRON={settings.cron!r} is not a schedule such as '0 2 * * *': {error}.") from error


def _summary(night: dict[str, Any]) -> str:
    return "{posts:,} new posts, {rejects:,} rejects, {scored:,} scored, {flagged:,} flagged, {backlog:,} left".format(
        **night
    )


def _spike(ingests: pl.DataFrame, since: datetime) -> str | None:
    """Whether the files read since then have many rejects, and more than those before them."""
    at = pl.col("ingested_at")
    recent, earlier = ingests.filter(at >= since), ingests.filter(at.is_between(since - USUAL, since, "left"))
    (rejects, rows), (usual_rejects, usual_rows) = (
        files.select("rejects", "rows").sum().row(0) for files in (recent, earlier)
    )
    usual = usual_rejects / (usual_rows or 1)
    if rejects < SPIKE_ROWS or rejects / rows <= max(SPIKE_SHARE, SPIKE_FACTOR * usual):
        return None
    worst = recent.sort("rejects")["file"][-1]
    return f"Spike of rejects: {rejects:,} of {rows:,} rows, against {usual:.1%} before. Most are in {worst}"
