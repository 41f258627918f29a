"""Recovery and the deployments' names, against a real Prefect server."""

import shutil
from datetime import UTC, datetime, timedelta

import pytest
from prefect import get_client
from prefect.client.schemas.filters import FlowRunFilter
from prefect.flows import load_flow_from_entrypoint
from prefect.schedules import Cron
from prefect.states import Cancelled, Completed, Failed, Running, Scheduled

from support.servers import deploy_as_0_3_1, running
from uncloak.flows.deployments import FLOWS, prepare_deployments
from uncloak.tasks.nightly.ingest import store_posts
from uncloak.tasks.servers.presence import announce_command
from uncloak.tasks.servers.recovery import make_up_for_nights
from uncloak.warehouse.home import Home


@pytest.fixture
def client(prefect):
    with get_client(sync_client=True) as client:
        yield client
        for deployment in client.read_deployments():
            client.delete_deployment(deployment.id)


def start(home, own_server=True):
    """What `uncloak up` does before it polls. Returns the deployments' ids by name."""
    return {each.name: each.apply() for each in prepare_deployments(home, Cron("0 2 * * *"), own_server)}


def state(client, run):
    return client.read_flow_run(run).state_name


def waiting(client, deployment):
    wanted = {"deployment_id": {"any_": [deployment]}, "state": {"type": {"any_": ["SCHEDULED"]}}}
    return [run.id for run in client.read_flow_runs(flow_run_filter=FlowRunFilter(**wanted))]


def due(client, deployment, days_ago, **parameters):
    time = datetime.now(UTC) - timedelta(days_ago)
    return client.create_flow_run_from_deployment(
        deployment, state=Scheduled(scheduled_time=time), parameters=parameters
    ).id


def test_a_night_that_was_cut_short_is_crashed_and_run_again_once(client, settings):
    cut_short = running(client, nightly := deploy_as_0_3_1())
    step = client.create_task_run(store_posts, cut_short, "0", state=Running())
    client.set_flow_run_state(due(client, nightly, -1), Cancelled())  # Someone has called off tomorrow's.
    start(settings.home)
    start(settings.home)  # The first start was killed too.
    assert state(client, cut_short) == client.read_task_run(step.id).state_name == "Crashed"
    assert len(waiting(client, nightly)) == 1
    running(client, nightly)  # The slot is free.


def test_a_slot_that_no_run_holds_is_freed(client, settings):
    limit = client.read_deployment(nightly := deploy_as_0_3_1()).global_concurrency_limit
    client.increment_concurrency_slots([limit.name], 1, "concurrency")
    start(settings.home)
    running(client, nightly)


def test_one_run_makes_up_for_all_missed_nights(client, settings):
    nightly = start(settings.home)["nightly"]
    missed = [due(client, nightly, days) for days in (3, 2, 1)]
    kept = {due(client, nightly, -1), due(client, nightly, 1, paths=["/crawl.csv"])}
    start(settings.home)
    assert {state(client, run) for run in missed} == {"Cancelled"}
    assert len(left := set(waiting(client, nightly))) == 3 and kept < left


@pytest.mark.parametrize(
    ("ending", "repeats"),
    [(Completed(), 0), (Failed(), 0), (Cancelled(), 0), (Cancelled(message="Runner is shutting down."), 1)],
)
def test_a_night_that_ended_is_repeated_only_if_a_shutdown_ended_it(client, ending, repeats):
    client.set_flow_run_state(running(client, nightly := deploy_as_0_3_1()), ending, force=True)
    make_up_for_nights(client, client.read_deployment(nightly))
    assert len(waiting(client, nightly)) == repeats


def test_a_killed_commands_run_is_crashed_and_a_living_ones_is_not(client, settings):
    killed = running(client)
    announce_command(settings.home)
    (stale := settings.home.prefect / "commands" / "1.0-1.lock").touch()
    alive = running(client)
    start(settings.home)
    assert (state(client, killed), state(client, alive), stale.exists()) == ("Crashed", "Running", False)


def test_homes_on_a_teams_server_keep_apart(client, tmp_path):
    first, copy, moved = (Home(tmp_path / name) for name in ("first", "copy", "moved"))
    earlier = deploy_as_0_3_1()
    of_first = start(first, own_server=False)
    assert list(of_first) == ["nightly", "retrain", "refresh"] and of_first["nightly"] == earlier
    night, command = running(client, of_first["nightly"]), running(client)

    shutil.copytree(first.root, copy.root)
    of_copy = start(copy, own_server=False)
    assert list(of_copy) == ["nightly-2", "retrain-2", "refresh-2"]
    assert start(copy, own_server=False) == of_copy
    assert state(client, night) == state(client, command) == "Running"

    first.root.rename(moved.root)
    assert start(moved, own_server=False) == of_first
    assert (state(client, night), state(client, command)) == ("Crashed", "Running")


def test_a_copy_does_not_run_what_was_asked_of_the_original(client, settings, tmp_path):
    request = due(client, start(settings.home)["nightly"], -1, out=str(settings.home.root / "scores.parquet"))
    shutil.copytree(settings.home.root, tmp_path / "copy")
    start(Home(tmp_path / "copy"))
    assert state(client, request) == "Cancelled"
    assert str(settings.home.root) not in "".join(each.model_dump_json() for each in client.read_deployments())


def test_each_deployment_loads_its_flow_and_describes_its_parameters(client, settings):
    for name, deployment in start(settings.home).items():
        stored = client.read_deployment(deployment)
        assert load_flow_from_entrypoint(stored.entrypoint, use_placeholder_flow=False) is FLOWS[name]
        assert all(parameter.get("description") for parameter in stored.parameter_openapi_schema["properties"].values())
