"""Sends each alert once to each of the team's destinations, through Apprise, and keeps it until that has worked."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, TypedDict

from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.fingerprint import fingerprint
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.storage.atomic import atomic
from uncloak.warehouse.storage.locks import waiting_lock

if TYPE_CHECKING:
    from apprise import Apprise

KEPT = timedelta(days=30)
LINES = 8
"""Of one message. Chat services cut or refuse a long one."""


@dataclass(frozen=True)
class Alert:
    """One thing to tell the team."""

    subject: tuple[str, ...]
    """What it is about. Alerts with the same subject are sent once. Only its fingerprint is stored."""
    text: str
    link: str


class _Entry(TypedDict):
    raised_at: str
    text: str
    link: str
    waiting: list[str]
    """Fingerprints of the destinations that do not have it yet."""


class Outbox:
    """The alerts of the last weeks, in `logs/alerts.json`."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._file = settings, settings.home.logs / "alerts.json"
        self._destinations = {fingerprint(url): url for url in settings.alerts}

    def check_destinations(self) -> None:
        """Fail if Apprise does not understand one of the destinations. It contacts nobody."""
        for number, url in enumerate(self._destinations.values(), 1):
            _notifier(url, number)

    def waiting(self) -> int:
        """How many alerts one of the destinations does not have yet."""
        return sum(not self._destinations.keys().isdisjoint(entry["waiting"]) for entry in self._read().values())

    def send(self, alerts: Iterable[Alert]) -> int:
        """Send each destination all that it does not have yet, in one message. Returns the number of messages."""
        now, sent, failures = datetime.now(UTC), 0, []
        with waiting_lock(self._file.with_suffix(".lock")):
            entries = {key: entry for key, entry in self._read().items() if entry["raised_at"] > str(now - KEPT)}
            for alert in alerts:
                link = self._settings.alert_link or alert.link
                entry = _Entry(raised_at=str(now), text=alert.text, link=link, waiting=list(self._destinations))
                entries.setdefault(fingerprint(alert.subject), entry)
            self._write(entries)
            for number, (destination, url) in enumerate(self._destinations.items(), 1):
                if due := [entry for entry in entries.values() if destination in entry["waiting"]]:
                    try:
                        _deliver(due, url, number)
                    except UncloakError as error:
                        failures.append(str(error))
                        continue
                    for entry in due:
                        entry["waiting"].remove(destination)
                    self._write(entries)
                    sent += 1
        if failures:
            raise UncloakError(" ".join(failures))
        return sent

    def _read(self) -> dict[str, _Entry]:
        try:
            return json.loads(self._file.read_bytes())
        except (FileNotFoundError, ValueError):
            return {}

    def _write(self, entries: dict[str, _Entry]) -> None:
        with suppress(OSError), atomic(self._file) as draft:  # A full disk is what the team has to hear of.
            draft.write_text(json.dumps(entries, indent=1))


def _deliver(entries: list[_Entry], url: str, number: int) -> None:
    shown = entries[-LINES:]
    more = [f"And {len(entries) - LINES:,} more."] if len(entries) > LINES else []
    lines = [*(entry["text"] for entry in shown), *more, *dict.fromkeys(entry["link"] for entry in shown)]
    if not _notifier(url, number).notify("\n".join(lines), title="uncloak", notify_type="warning", body_format="text"):
        raise UncloakError(f"Destination {number} in UNCLOAK_ALERTS could not be reached, or refused the alert.")


def _notifier(url: str, number: int) -> "Apprise":
    """Apprise, set up for one destination. An error names it by its number, since its URL holds a password."""
    from apprise import Apprise  # Slow to import, and most homes do not need it.

    notifier = Apprise()
    if not notifier.add(url):
        raise UncloakError(f"Destination {number} in UNCLOAK_ALERTS is not an Apprise URL, such as slack://TOKEN.")
    return notifier
