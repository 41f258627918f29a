from dataclasses import replace
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from typer.testing import CliRunner

from support.stored import deliver
from uncloak.flows.commands.warehouse import app
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.scores.status import status
from uncloak.warehouse.tables.crawl import INGESTS
from uncloak.warehouse.tables.scores import NIGHTS

NOON = datetime(2026, 3, 10, 12, tzinfo=UTC)
HOUR = timedelta(hours=1)


def night(warehouse, at, rows=100, rejects=0, **changes):
    counts = dict.fromkeys(("posts", "duplicates", "scored", "flagged", "backlog"), 0) | {"rows": rows}
    row = counts | {"rejects": rejects, "run_id": str(at), "inbox": True, "models": [], "problems": []} | changes
    row |= dict.fromkeys(("started_at", "finished_at", "ingested_at"), at) | {"delivery": str(at), "file": "a.csv"}
    with warehouse.lock():
        for spec in (NIGHTS, INGESTS):
            warehouse.append(spec, spec.from_rows([row]))


@pytest.fixture
def alarms(warehouse, settings, tmp_path):
    deliver(warehouse, tmp_path / "a.csv", "text\na\n")
    return lambda now, **changes: [
        alarm.partition(":")[0] for alarm in status(replace(settings, **changes), now, 48 * HOUR).alarms
    ]


def test_a_missed_night(warehouse, alarms):
    night(warehouse, NOON - 9 * HOUR)
    night(warehouse, NOON + 15 * HOUR, inbox=False)
    assert alarms(NOON) == alarms(NOON + 14.2 * HOUR) == alarms(NOON + 72 * HOUR, cron="@weekly") == []
    assert alarms(NOON + 16 * HOUR) == alarms(NOON + 8 * HOUR, zone=ZoneInfo("Asia/Shanghai")) == ["Missed night"]
    with warehouse.lock():
        assert alarms(NOON + 16 * HOUR) == []
        assert alarms(NOON + 40 * HOUR) == ["Missed night"]
    with pytest.raises(UncloakError, match="UNCLOAK_CRON"):
        alarms(NOON, cron="nightly")


def test_a_failed_night_and_stale_input(warehouse, alarms):
    night(warehouse, later := datetime.now(UTC) + 49 * HOUR, problems=["Cannot read a.csv"])
    assert alarms(later) == ["The last night failed", "Stale input"]


@pytest.mark.parametrize(("usual", "rejects", "spike"), [(0, 9, False), (0, 10, True), (20, 30, False), (20, 50, True)])
def test_a_spike_of_rejects(warehouse, alarms, usual, rejects, spike):
    night(warehouse, NOON - 33 * HOUR, rejects=usual)
    night(warehouse, NOON - 9 * HOUR, rejects=rejects, rows=99)
    assert alarms(NOON) == ["Spike of rejects"] * spike


def test_only_the_check_fails(warehouse, tmp_path):
    assert CliRunner().invoke(app, ["status"]).exit_code == 0
    assert "Missed night" in str(CliRunner().invoke(app, ["status", "--check"]).exception)
    deliver(warehouse, tmp_path / "a.csv", "text\na\n")
    night(warehouse, datetime.now(UTC))
    assert CliRunner().invoke(app, ["status", "--check"]).exit_code == 0
