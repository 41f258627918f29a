from dataclasses import replace
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from typer.testing import CliRunner

from support.stored import deliver, score
from uncloak.flows.commands.warehouse import app
from uncloak.warehouse.current import record_champions
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.scores.champion_notes import note_champion
from uncloak.warehouse.scores.run_folder import only_run
from uncloak.warehouse.scores.status import status
from uncloak.warehouse.tables.crawl import INGESTS
from uncloak.warehouse.tables.scores import NIGHTS

NOON = datetime(2026, 3, 10, 12, tzinfo=UTC)
HOUR = timedelta(hours=1)


def night(warehouse, at, rows=100, rejects=0, **changes):
    counts = dict.fromkeys(("posts", "duplicates", "scored", "flagged", "backlog"), 0) | {"rows": rows}
    row = counts | {"rejects": rejects, "run_id": str(at), "inbox": True, "models": [], "problems": []} | changes
    row |= (
        dict.fromkeys(("started_at", "finished_at", "ingested_at"), at)
        | {"delivery": str(at), "file": "a.csv"}
        | changes
    )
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
    with only_run(warehouse):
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


def test_an_unfinished_night_is_at_work_or_was_killed(warehouse, alarms):
    night(warehouse, NOON - 9 * HOUR)
    night(warehouse, NOON - HOUR, finished_at=None)
    with only_run(warehouse):
        assert alarms(NOON) == []
    assert alarms(NOON) == ["The last night failed"]


@pytest.mark.parametrize(("unread", "expected"), [(3, ["No model: 60% of the latest posts"]), (2, [])])
def test_most_posts_in_a_language_without_a_model(warehouse, settings, tmp_path, unread, expected):
    deliver(warehouse, tmp_path / "a.csv", "id,text\n" + "".join(f"{n},post {n}\n" for n in range(5)), lang="th")
    score(
        warehouse, "vi-spans", 1, {str(n): {"status": "unsupported_language" if n < unread else "ok"} for n in range(5)}
    )
    night(warehouse, datetime.now(UTC))
    alarms = status(settings, datetime.now(UTC), 48 * HOUR).alarms
    assert [alarm.partition(" are in")[0] for alarm in alarms] == expected
    assert all(alarm.endswith("mostly th.") for alarm in alarms)


def test_a_champion_shows_before_the_next_run(warehouse, settings):
    with warehouse.lock():
        record_champions(warehouse, [("zh-hate", 1)], "run")
    for name in ("vi-spans", "experiment"):
        note_champion(settings.home, name, 2)
    assert status(settings, NOON, HOUR).facts["Champions"] == "vi-spans/2 (from the next run), zh-hate/1"
