"""How the nightly job is doing, from the warehouse alone."""

from dataclasses import dataclass
from datetime import datetime, timedelta

import polars as pl
from cronsim import CronSim, CronSimError

from uncloak.warehouse.current import current_champions, current_posts
from uncloak.warehouse.errors import UncloakError, printable_path
from uncloak.warehouse.scores.champion_notes import noted_champions
from uncloak.warehouse.scores.nights import RunRow, ended_runs, last
from uncloak.warehouse.scores.recent_verdicts import Recent
from uncloak.warehouse.scores.run_folder import is_running
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.storage.store import Warehouse
from uncloak.warehouse.tables.crawl import INGESTS, POSTS
from uncloak.warehouse.tables.scores import FAILED, SCORES, UNSUPPORTED

LATE = timedelta(minutes=30)
"""How long after its time a run may start."""
SPIKE_ROWS, SPIKE_SHARE, SPIKE_FACTOR = 10, 0.05, 2
USUAL = timedelta(days=30)
LANGUAGE_DAYS = 7

_MACROS = {"@hourly": "0 * * * *", "@daily": "0 0 * * *", "@midnight": "0 0 * * *", "@weekly": "0 0 * * 0"}


@dataclass(frozen=True)
class Status:
    """What `uncloak status` prints."""

    facts: dict[str, str]
    alarms: list[str]


def status(settings: Settings, now: datetime, stale_after: timedelta) -> Status:
    """The state of the home at `now`."""
    warehouse = Warehouse(settings.home)
    running, runs = is_running(settings.home), ended_runs(warehouse)
    nights = runs.filter("inbox")
    night, run = last(nights), last(runs)
    newest: datetime | None = warehouse.scan(POSTS).select(pl.col("ingested_at").max()).collect().item()
    due = next(_schedule(settings, now - LATE, reverse=True))

    def local(time: datetime | None) -> str:
        return f"{time.astimezone(settings.zone):%Y-%m-%d %H:%M %Z}" if time else "never"

    alarms = []
    if missed := missed_night(settings, nights, now):
        alarms.append(f"Missed night: no run over the inbox has finished since {local(missed)}.")
    if night and night["problems"]:
        alarms.append(f"The last night failed: {' '.join(night['problems'])}")
    if not newest or now - newest > stale_after:
        alarms.append(f"Stale input: no new post in {stale_after / timedelta(hours=1):g} hours.")
    if spike := _spike(warehouse.scan(INGESTS).collect(), min(due, night["started_at"]) if night else due):
        alarms.append(spike)
    if unread := _without_a_model(warehouse):
        alarms.append(unread)
    facts = {
        "Home": printable_path(settings.home.root),
        "Champions": _champions(warehouse, settings),
        "Posts": f"{current_posts(warehouse).select(pl.len()).collect().item():,}; the last arrived {local(newest)}",
        "Last night": f"{local(night['finished_at'] or night['started_at'])}: {_summary(night)}" if night else "never",
        "Next night": local(next(_schedule(settings, now))) + ("; a run is at work now" if running else ""),
    }
    if run and run["problems"] and not run["inbox"]:
        facts["Last run"] = f"{local(run['started_at'])}, by hand, failed: {' '.join(run['problems'])}"
    if failed := warehouse.scan(SCORES).filter(status=FAILED, trial=False).select(pl.len()).collect().item():
        facts["Failed"] = f"{failed:,} rows of `scores`, where a model raised an error on the post"
    return Status(facts, alarms)


def missed_night(settings: Settings, nights: pl.DataFrame, now: datetime) -> datetime | None:
    """The scheduled time since which none of `nights`, the ended runs over the inbox, has finished, if there is one."""
    past = _schedule(settings, now - LATE, reverse=True)
    due, due_before = next(past), next(past)
    expected = due_before if is_running(settings.home) else due  # A run at work has until the next one is due.
    finished = last(nights.drop_nulls("finished_at"))
    return None if finished and finished["finished_at"] >= expected else expected


def _champions(warehouse: Warehouse, settings: Settings) -> str:
    """Those of the last run, and those that were chosen since."""
    recorded = {champion.model: champion.model_version for champion in current_champions(warehouse)}
    noted = {name: number for name, number in noted_champions(settings.home).items() if name in settings.models}
    names = [
        f"{name}/{number}" + ("" if recorded.get(name) == number else " (from the next run)")
        for name, number in sorted((recorded | noted).items())
    ]
    return ", ".join(names) or "none"


def _without_a_model(warehouse: Warehouse) -> str | None:
    """An alarm, if most of the latest posts are in languages that no champion reads."""
    posts = Recent(warehouse, LANGUAGE_DAYS).verdicts
    unread = posts.filter(status=UNSUPPORTED)
    if len(unread) <= len(posts) / 2:
        return None
    languages = ", ".join(unread["lang"].value_counts(sort=True)["lang"][:3])
    share = len(unread) / len(posts)
    return f"No model: {share:.0%} of the latest posts are in languages without one, mostly {languages}."


def _schedule(settings: Settings, start: datetime, reverse: bool = False) -> CronSim:
    try:
        return CronSim(_MACROS.get(settings.cron, settings.cron), start.astimezone(settings.zone), reverse=reverse)
    except CronSimError as error:
        raise UncloakError(f"UNCLOAK_CRON={settings.cron!r} is not a schedule such as '0 2 * * *': {error}.") from error


def _summary(night: RunRow) -> str:
    return "{posts:,} new posts, {rejects:,} rejects, {scored:,} scored, {flagged:,} flagged, {backlog:,} left".format(
        **night
    )


def _spike(ingests: pl.DataFrame, since: datetime) -> str | None:
    """An alarm, if the files read since then have many rejects, and more than those before them."""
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
