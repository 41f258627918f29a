"""The commands, each in a process of its own, as a user runs them."""

import json
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx
import polars as pl
import pytest

from support.jobs import QUICK
from uncloak.flows.commands.demo import SAMPLE
from uncloak.tasks.servers.environment import port_is_open

BIN = Path(sys.executable).parent


@pytest.fixture
def run(environment, tmp_path):
    for name in ("models.py", "tasks.py"):  # A user's own modules must not be mistaken for ours.
        (tmp_path / name).write_text("raise SystemExit('imported the wrong module')")

    def run(program, *arguments, **variables):
        command = [BIN / program, *map(str, arguments)]
        return subprocess.run(
            command, env=environment | variables, cwd=tmp_path, capture_output=True, text=True, timeout=240
        )

    return run


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["score", "absent.csv"], "No such file"),
        (["train", "vi-spans", "--set", "epoch=1"], "Did you mean 'epochs'"),
        (["train", "vi-span"], "vi-spans-paper, vi-spans"),
        (["score"], "No champion yet"),
    ],
)
def test_a_failure_is_one_line(run, arguments, message):
    result = run("uncloak", *arguments)
    assert result.returncode == 1
    (line,) = (result.stdout + result.stderr).splitlines()
    assert message in line


def test_a_traceback_on_request(run):
    assert "Traceback" in run("uncloak", "--traceback", "score", "absent.csv").stderr


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.5)
    return result


def test_help_imports_nothing_heavy(run):
    imported = run("uncloak", "--help", PYTHONPROFILEIMPORTTIME="1").stderr.split()
    assert "typer" in imported
    assert not {"torch", "prefect", "mlflow", "polars", "pyarrow", "numpy"} & set(imported)


def test_a_killed_command_takes_its_prefect_server_along(environment):
    waiting = "from uncloak.flows.commands.arguments import *; start(); print(os.environ['PREFECT_API_URL']); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-uc", waiting], env=environment, **pipes) as command:
        api = httpx.URL(command.stdout.readline().strip())
        assert httpx.get(f"{api}/health", timeout=180).json() is True
        command.kill()
    wait_for(lambda: not port_is_open(api.port), 60)


def test_up_serves_the_deployments(run, environment, settings, backbone, tmp_path):
    prefect, mlflow = free_port(), free_port()
    api, log = f"http://127.0.0.1:{prefect}/api", tmp_path / "up.log"
    variables = {"UNCLOAK_CRON": "30 3 1 7 *", "UNCLOAK_TZ": "Asia/Ho_Chi_Minh", "PREFECT_RUNNER_POLL_FREQUENCY": "1"}
    command = [BIN / "uncloak", "up", "--prefect-port", str(prefect), "--mlflow-port", str(mlflow)]
    with log.open("w") as output:
        up = subprocess.Popen(command, env=environment | variables, cwd=tmp_path, stdout=output, stderr=output)

    def deployments():
        assert up.poll() is None, log.read_text()
        found = httpx.post(f"{api}/deployments/filter").json() if "Ctrl-C" in log.read_text() else []
        return len(found) == 3 and {deployment["name"]: deployment for deployment in found}

    try:
        schedule = wait_for(deployments)["nightly"]["schedules"][0]["schedule"]
        assert (schedule["cron"], schedule["timezone"]) == ("30 3 1 7 *", "Asia/Ho_Chi_Minh")
        assert "already running" in run("uncloak", "up").stderr

        parameters = {"data": str(SAMPLE / "vi.jsonl"), "backbone": backbone["xlm_roberta"], "overrides": QUICK}
        retrain = [
            "deployment",
            "run",
            "train-model/retrain",
            "--watch",
            "--watch-interval",
            1,
            "--params",
            json.dumps(parameters),
        ]
        result = run("prefect", *retrain, PREFECT_API_URL=api, PREFECT_HOME=str(tmp_path), DO_NOT_TRACK="1")
        assert result.returncode == 0, log.read_text()
        messages = [entry["message"] for entry in httpx.post(f"{api}/logs/filter").json()]
        assert any(message.startswith("Registered vi-spans/1 as champion") for message in messages)
        registry = httpx.get(f"http://127.0.0.1:{mlflow}/api/2.0/mlflow/registered-models/get?name=vi-spans").json()
        assert registry["registered_model"]["aliases"] == [{"alias": "champion", "version": "1"}]

        result = run("uncloak", "score", SAMPLE / "crawl.csv", "--out", "scores.parquet")
        assert "vi-spans/1: scored 6 posts" in result.stderr
        (run_id,) = set(pl.read_parquet(tmp_path / "scores.parquet")["run_id"])
        assert httpx.get(f"{api}/flow_runs/{run_id}").json()["state_type"] == "COMPLETED"
    finally:
        up.terminate()
        up.wait(90)
    assert not port_is_open(prefect)
    assert not port_is_open(mlflow)
