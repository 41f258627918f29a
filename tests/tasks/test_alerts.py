"""Alerts, at a real webhook on loopback."""

import errno
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from support.servers import receiver
from support.stored import day_of_posts
from uncloak.tasks.alerts import outbox, watch
from uncloak.tasks.alerts.watch import alerting, check_nights
from uncloak.tasks.forget import forget
from uncloak.tasks.nightly.run import ScoringRun, scoring_run
from uncloak.tasks.report.render import write_report
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.tables.scores import NIGHTS

DAY = timedelta(days=1)


@pytest.fixture
def hook():
    with receiver() as server:
        yield server


@pytest.fixture
def settings(settings, hook, monkeypatch, tmp_path_factory):
    monkeypatch.setenv("UNCLOAK_ALERTS", hook.url)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path_factory.getbasetemp() / 'empty.db'}")
    return Settings.from_env()


def run(settings, run_id, problem=None, is_night=True):
    with alerting(run_id, is_night, settings), scoring_run(run_id, is_night, settings) as scoring:
        scoring.problems += [problem] if problem else []


def test_a_failed_night_is_told_once_and_a_failed_run_by_hand_not_at_all(settings, hook):
    run(settings, "good")
    for run_id, is_night in (("by-hand", False), ("bad", True)):
        with pytest.raises(UncloakError, match="private"):
            run(settings, run_id, "Cannot read private.csv", is_night)
    assert check_nights(settings, datetime.now(UTC)) == 0
    (message,) = hook.messages
    assert re.fullmatch(r"Failed night: .* scored 0\. Problems: 1\.\nhttp://\S+/runs/flow-run/bad", message)


def test_alerts_are_off_without_a_destination(settings, hook, uncloak, monkeypatch):
    monkeypatch.delenv("UNCLOAK_ALERTS")
    with pytest.raises(UncloakError):
        run(Settings.from_env(), "bad", "Cannot read a.csv")
    assert "Alerts are off" in uncloak("alerts", fails=True)
    assert not hook.messages and not list(settings.home.logs.glob("alerts*"))


def test_a_full_disk_is_told(settings, hook, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(outbox, "atomic", full)
    with pytest.raises(OSError), alerting("full", True, settings):
        full()
    assert "did not finish" in hook.messages[0]


def test_each_missed_night_is_told_once_but_none_from_before_the_home(settings, hook):
    now = datetime.now(UTC)
    assert [check_nights(settings, now + days * DAY) for days in (0, 1.1, 1.1, 2.1)] == [0, 1, 0, 1]
    assert all(message.startswith("Missed night") for message in hook.messages)


def test_a_killed_night_is_noticed_while_uncloak_is_up(settings, warehouse, hook, monkeypatch):
    run(settings, "good")
    killed = ScoringRun("killed", datetime.now(UTC), inbox=True).row() | {"finished_at": None}
    with warehouse.lock():
        warehouse.append(NIGHTS, NIGHTS.from_rows([killed]))
    waits = iter([lambda: None, lambda: None, sys.exit])
    monkeypatch.setattr(watch, "sleep", lambda _: next(waits)())
    with pytest.raises(SystemExit):
        watch.watch_nights(settings)
    (message,) = hook.messages
    assert "did not finish" in message and message.endswith("/killed")


def test_an_alert_waits_for_a_destination_that_is_down(settings, hook, uncloak, monkeypatch, caplog):
    with receiver() as other:
        monkeypatch.setenv("UNCLOAK_ALERTS", f"{hook.url} {other.url}")
        hook.status = 503
        with pytest.raises(UncloakError, match=r"a\.csv"):
            run(Settings.from_env(), "bad", "Cannot read a.csv")
        printed = uncloak("status") + uncloak("alerts", fails=True)
        assert "Undelivered alerts: 1." in printed and "Destination 1 in UNCLOAK_ALERTS could not" in printed
        hook.status = 200
        assert "Messages sent: 1." in uncloak("alerts")
    assert len(hook.messages) == 1 and hook.messages == other.messages
    assert "Undelivered" not in uncloak("status")
    assert "secret" not in printed + caplog.text + (settings.home.logs / "alerts.json").read_text() + repr(settings)


def test_a_destination_is_tested_and_a_wrong_one_stops_the_start(settings, hook, uncloak, monkeypatch):
    uncloak("alerts", "--test")
    assert hook.messages[0].startswith("This is a test")
    monkeypatch.setenv("UNCLOAK_ALERTS", f"{hook.url} misspelt://secret")
    for command in (["alerts", "--test"], ["up"]):
        printed = uncloak(*command, fails=True)
        assert "Destination 2 in UNCLOAK_ALERTS is not an Apprise URL" in printed and "secret" not in printed


@pytest.mark.parametrize(("source", "named"), [("weibo", "weibo"), ("@all 你们都去死", "a source")])
def test_a_pile_on_is_one_message_without_a_post(settings, warehouse, hook, source, named):
    ordinary = {(source, f"t{number}"): (number % 2, 20) for number in range(10)}
    settings = replace(settings, alert_link="https://reports.example/latest.html")
    day_of_posts(warehouse, 1, ordinary)
    for threads in (ordinary | {(source, "楼主的标题"): (90, 100)}, ordinary):  # Two runs of one day.
        with alerting("run", True, settings):
            day_of_posts(warehouse, 0, threads)
    assert hook.messages == [
        f"Spike of hate in {named}: 95 of 300 new posts (31.7%), where 2.7% is usual.\n"
        f"Spike of hate in a thread of {named}: 90 of 100 new posts (90.0%), where 2.7% is usual.\n"
        "https://reports.example/latest.html"
    ]
    assert re.search("Spike\\s+in thread [^\n]*楼主的标题", (report := write_report(settings)).read_text("utf-8"))
    forget([(source, "楼主的标题")], settings)  # A thread's id can be a post's.
    assert not report.exists()


def test_the_spike_of_an_earlier_run_is_not_news(settings, warehouse, hook):
    day_of_posts(warehouse, 9, {("weibo", ""): (5, 200)})
    day_of_posts(warehouse, 8, {("weibo", ""): (100, 200)})
    run(settings, "nothing new")
    assert not hook.messages


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed.")
def test_the_manuals_units_are_valid(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "service.md").read_text("utf-8")
    units = re.findall(r"```ini\n# /etc/systemd/system/(\S+)\n(.*?)```", page, re.DOTALL)
    for name, unit in units:
        (tmp_path / name).write_text(unit.replace("/opt/uncloak/bin/uncloak", sys.executable))
    verify = subprocess.run(["systemd-analyze", "verify", *tmp_path.glob("uncloak*")], capture_output=True, text=True)
    assert (len(units), verify.returncode, "uncloak" in verify.stderr) == (3, 0, False), verify.stderr
