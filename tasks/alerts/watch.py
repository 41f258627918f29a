"""Raises the alerts: for a failed or missed night, and for a spike of hate.

An alert leaves the machine, so it has only counts, times, the name of a source or a group, and a link. A thread's id
can be its title, and a problem can name a file, so both stay in the report.
"""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from time import sleep
from uuid import uuid4

from uncloak.tasks.alerts.outbox import KEPT, Alert, Outbox
from uncloak.tasks.faults import quoting_no_post
from uncloak.tasks.report.publish import report_link
from uncloak.tasks.servers import links
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.scores.nights import RunRow, ended_runs, last
from uncloak.warehouse.scores.report_posts import ReportPosts
from uncloak.warehouse.scores.spikes import Spike, find_spikes
from uncloak.warehouse.scores.status import missed_night
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.storage.store import Warehouse

log = logging.getLogger(__name__)

CHECK_SECONDS = 600
_PLAIN_NAME = re.compile(r"[A-Za-z0-9][\w.+-]{0,39}", re.ASCII)
"""A source's name comes from the crawl. Any other could be a post's words, or markup to a chat service."""


@contextmanager
def alerting(run_id: str, is_night: bool, settings: Settings) -> Iterator[None]:
    """After the scoring run in the block, alert about spikes in its posts, and about its failure if it is a night."""
    began, alerts = datetime.now(UTC), list[Alert]()
    try:
        yield
    except Exception:
        if is_night:  # Even if it could not write its row in `nights`.
            alerts.append(_failed(run_id, began, _row(run_id, settings), settings))
        raise
    finally:
        if settings.alerts:
            with _logging_failure():
                alerts += _spikes(run_id, began, settings)
            with _logging_failure():
                Outbox(settings).send(alerts)


def check_nights(settings: Settings, now: datetime) -> int:
    """Alert about a night that was missed, or failed or was killed. Returns the number of messages sent."""
    nights, alerts = ended_runs(Warehouse(settings.home)).filter("inbox"), []
    night = last(nights)
    if night and night["problems"] and night["started_at"] > now - KEPT:  # Or the outbox has forgotten it.
        alerts.append(_failed(night["run_id"], night["started_at"], night, settings))
    missed = missed_night(settings, nights, now)
    if missed and (night or missed > _watching_since(settings)):
        text = f"Missed night: no run over the inbox has finished since {_local(missed, settings)}."
        alerts.append(Alert(("missed", str(missed.date())), text, links.flow_run()))
    return Outbox(settings).send(alerts)


def watch_nights(settings: Settings) -> None:
    """Check the nights every few minutes, for ever. A run that is killed cannot say so itself."""
    while True:
        sleep(CHECK_SECONDS)
        with _logging_failure():
            check_nights(settings, datetime.now(UTC))


def send_test(settings: Settings) -> int:
    """Send a message that shows whether the destinations work. Returns the number of messages sent."""
    outbox = Outbox(settings)
    outbox.check_destinations()
    return outbox.send([Alert(("test", uuid4().hex), "This is a test. Alerts will arrive here.", links.flow_run())])


def _failed(run_id: str, began: datetime, row: RunRow | None, settings: Settings) -> Alert:
    text = f"Failed night: the run that began {_local(began, settings)} "
    if row and row["finished_at"]:
        text += f"stored {row['posts']:,} posts and scored {row['scored']:,}. Problems: {len(row['problems']):,}."
    else:
        text += "did not finish."
    return Alert(("failed", run_id), text, links.flow_run(run_id))


def _row(run_id: str, settings: Settings) -> RunRow | None:
    with suppress(Exception):  # What failed may be the warehouse.
        return last(ended_runs(Warehouse(settings.home)).filter(run_id=run_id))
    return None


def _spikes(run_id: str, began: datetime, settings: Settings) -> list[Alert]:
    warehouse = Warehouse(settings.home)
    with warehouse.lock():
        posts = ReportPosts(warehouse, settings.zone)
        spikes = find_spikes(posts) if posts.latest and posts.latest >= began else []
    link = None
    if spikes:
        with _logging_failure():
            link = report_link(run_id, settings)
    alerts = []
    for spike in spikes:
        thread = spike.worst_post["thread"] if spike.worst_post else ""
        subject = (spike.subject, str(posts.day), spike.name, thread)
        alerts.append(Alert(subject, _describe(spike), link or links.flow_run(run_id)))
    return alerts


def _describe(spike: Spike) -> str:
    name = spike.name if _PLAIN_NAME.fullmatch(spike.name) else "a group" if spike.subject == "group" else "a source"
    where = {"source": f"in {name}", "thread": f"in a thread of {name}", "group": f"against {name}"}[spike.subject]
    counts = f"{spike.flags:,} of {spike.posts:,} new posts ({spike.flags / spike.posts:.1%})"
    return f"Spike of hate {where}: {counts}, where {spike.usual:.1%} is usual."


def _watching_since(settings: Settings) -> datetime:
    """When the nights were first checked. A new home has not missed those before."""
    note = settings.home.logs / "alerts.since"
    if not note.exists():
        note.parent.mkdir(parents=True, exist_ok=True)
        note.touch()
    return datetime.fromtimestamp(note.stat().st_mtime, UTC)


def _local(at: datetime, settings: Settings) -> str:
    return f"{at.astimezone(settings.zone):%Y-%m-%d %H:%M %Z}"


@contextmanager
def _logging_failure() -> Iterator[None]:
    """Log a failure of the block and go on: trouble with alerts must not fail a run, or hide why it failed."""
    try:
        with quoting_no_post():
            yield
    except UncloakError as error:
        log.error("Alerts: %s", error)
