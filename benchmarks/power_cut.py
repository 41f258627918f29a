"""Kills every process of `uncloak up` in a scoring run, leaves it off for two more, and checks that it recovers.

    python benchmarks/power_cut.py

A run is due every minute here. All of it runs on local Dask workers, behind proxies that do not answer.
"""

import argparse
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import httpx
import polars as pl
import psutil
from rig import Rig, free_port

POSTS = 30_000
OFF_SECONDS = 130


def main(rig: Rig) -> None:
    """Run the experiment in a throwaway home, and print what became of the runs."""
    prefect, mlflow, closed = free_port(), free_port(), free_port()
    rig.environment |= {"http_proxy": f"http://127.0.0.1:{closed}", "ALL_PROXY": f"socks5://127.0.0.1:{closed}"}
    rig.environment |= {"UNCLOAK_CRON": "* * * * *", "UNCLOAK_DASK": "1"}
    command = ["uncloak", "up", "--prefect-port", prefect, "--mlflow-port", mlflow]
    scores = rig.home / "warehouse" / "scores"
    api = httpx.Client(base_url=f"http://127.0.0.1:{prefect}/api", trust_env=False, timeout=240)

    def runs() -> Counter[str]:
        due = {"deployment_id": {"is_null_": False}, "expected_start_time": {"before_": datetime.now(UTC).isoformat()}}
        with suppress(httpx.ConnectError):
            return Counter(run["state_name"] for run in api.post("/flow_runs/filter", json={"flow_runs": due}).json())
        return Counter()

    def scored() -> pl.Series:
        return pl.concat(pl.read_parquet(file)["post_id"] for file in scores.glob("*.parquet"))

    rig.run(*rig.training)
    rig.deliver(POSTS)
    up = rig.start(*command)
    try:
        wait_for(lambda: any(scores.glob("*.parquet")), up)
    finally:
        killed = [up, *up.children(recursive=True)]
        for process in killed:
            process.kill()
    print(f"Killed {len(killed)} processes with {len(scored()):,} of {POSTS:,} posts scored.")
    assert len(scored()) < POSTS
    time.sleep(OFF_SECONDS)

    began, up = time.monotonic(), rig.start(*command)
    try:
        wait_for(lambda: runs()["Completed"] >= 1, up)
        print(f"The scoring run was finished {time.monotonic() - began:.0f} s after the restart: {dict(runs())}")
        assert len(scored()) == scored().n_unique() == POSTS
        wait_for(lambda: runs()["Completed"] >= 2, up)
        print(f"The next one ran: {dict(runs())}")
        assert runs()["Crashed"] == 1 and runs()["Cancelled"] >= 2
        rig.run("uncloak", "score", MLFLOW_TRACKING_URI=f"http://127.0.0.1:{mlflow}")
    finally:
        children = up.children(recursive=True)
        up.terminate()
        up.wait(90)
    assert not psutil.wait_procs(children, 30)[1], "A process outlived `uncloak up`."


def wait_for(condition: Callable[[], bool], up: psutil.Popen) -> None:
    """Return once the condition holds. Fail if `uncloak up` ends first, or after five minutes."""
    deadline = time.monotonic() + 300
    while not condition():
        assert up.poll() is None and time.monotonic() < deadline
        time.sleep(0.3)


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter).parse_args()
    with tempfile.TemporaryDirectory() as folder:
        rig = Rig(Path(folder))
        try:
            main(rig)
        except Exception:
            print(rig.log.read_text()[-4000:])
            raise
