"""`uncloak up`: the Prefect server, the MLflow UI and the three deployments, on loopback."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress

from filelock import Timeout

from uncloak.tasks.servers.environment import LOOPBACK, ServerRecord, configure, embedded_mlflow_uri, port_is_open
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.home import Home
from uncloak.warehouse.settings import Settings

STARTUP_SECONDS = 240


def up(settings: Settings, prefect_port: int, mlflow_port: int) -> None:
    """Serve until interrupted. A server that the environment already names is used instead of started."""
    own_prefect, own_mlflow = (not os.environ.get(name) for name in ("PREFECT_API_URL", "MLFLOW_TRACKING_URI"))
    configure(settings)
    settings.inbox.mkdir(parents=True, exist_ok=True)
    record = ServerRecord(settings)
    for stop in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, lambda *_: sys.exit(0))
    with ExitStack() as stack:
        try:
            stack.enter_context(record.lock.acquire(timeout=1))
        except Timeout as error:
            raise UncloakError(f"uncloak up is already running for {settings.home.root}.") from error
        record.path.unlink(missing_ok=True)
        if own_prefect:
            origin = f"http://{LOOPBACK}:{prefect_port}"
            os.environ.update(
                PREFECT_API_URL=f"{origin}/api", PREFECT_UI_URL=origin, PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS=origin
            )

        # Prefect reads its settings once, on import, so these imports wait until the environment is complete.
        from uncloak.flows.deployments import deployments, serve_forever
        from uncloak.tasks.registry.versions import Registry

        served = deployments(settings)
        Registry(settings).experiment_id()
        if own_prefect:
            ui = {"PREFECT_SERVER_UI_STATIC_DIRECTORY": str(settings.home.prefect / "ui")}
            stack.enter_context(_server("prefect", ["server", "start"], prefect_port, ui, settings.home))
            record.announce(os.environ["PREFECT_API_URL"], mlflow_port)
            stack.callback(record.path.unlink)
        if own_mlflow:
            arguments = ["server", "--backend-store-uri", embedded_mlflow_uri(settings), "--workers", "1"]
            arguments += [
                "--no-serve-artifacts",
                "--default-artifact-root",
                str(settings.home.mlflow_artifacts),
            ]
            no_jobs = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
            stack.enter_context(_server("mlflow", arguments, mlflow_port, no_jobs, settings.home))
        api = os.environ["PREFECT_API_URL"]
        print(
            f"Prefect  {api.removesuffix('/api')}\n"
            f"MLflow   {f'http://{LOOPBACK}:{mlflow_port}' if own_mlflow else 'your own server'}\n"
            f"Nightly  scores {settings.inbox} at '{settings.cron}' ({settings.zone})\n"
            f"Retrain  PREFECT_API_URL={api} prefect deployment run train-model/retrain\n"
            "Stop with Ctrl-C.",
            flush=True,
        )
        serve_forever(served)


@contextmanager
def _server(
    module: str, arguments: Sequence[str], port: int, environment: Mapping[str, str], home: Home
) -> Iterator[None]:
    if port_is_open(port):
        raise UncloakError(f"Port {port} is in use. Choose another with --{module}-port.")
    log = home.logs / f"{module}.log"
    log.parent.mkdir(exist_ok=True)
    with log.open("wb") as output:
        process = subprocess.Popen(
            [sys.executable, "-m", module, *arguments, "--host", LOOPBACK, "--port", str(port)],
            env={**os.environ, **environment},
            cwd=log.parent,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,  # Ctrl-C must stop the flows first, while they can still report to the server.
        )
    # If this process is killed, the pipe closes, and the watchdog frees the port for the next `uncloak up`.
    watchdog = subprocess.Popen(
        ["sh", "-c", f"read _; kill -s TERM -- -{process.pid}"], stdin=subprocess.PIPE, start_new_session=True
    )
    try:
        deadline = time.monotonic() + STARTUP_SECONDS
        while not port_is_open(port):
            if process.poll() is not None or time.monotonic() > deadline:
                raise UncloakError(f"The {module} server did not start. Its log is {log}.")
            time.sleep(0.2)
        yield
    finally:
        for stop in (signal.SIGTERM, signal.SIGKILL):
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(process.pid, stop)
                process.wait(15)
        watchdog.kill()
        watchdog.communicate()
