"""Runs Prefect's or MLflow's server on loopback, as a child process that stops with its parent.

Their own launchers do not let us guard the application, and outlive a parent that is killed. Prefect's temporary
server also makes each command import the server's code, and can be killed halfway through creating its database.
"""

import gc
import os
import select
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from uncloak.tasks.servers.process import PARENT, stop_with_parent
from uncloak.warehouse.home import Home

LOOPBACK = "127.0.0.1"
STARTUP_SECONDS = 240
SHUTDOWN_SECONDS = 5

Kind = Literal["prefect", "temporary-prefect", "mlflow"]


@contextmanager
def server(kind: Kind, port: int, home: Home) -> Iterator[int]:
    """Open `port`, or any free one for 0, and yield its number.

    The server starts on the first connection, so one that is never used costs little. Requests wait until it is up.
    """
    home.logs.mkdir(parents=True, exist_ok=True)
    with socket.create_server((LOOPBACK, port)) as listener, log_file(kind, home).open("ab") as log:
        port = listener.getsockname()[1]
        child = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, kind, str(listener.fileno()), home.root],
            env=os.environ | {PARENT: str(os.getpid())},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=[listener.fileno()],
            start_new_session=True,  # Ctrl-C must stop the flows first, while they can still report to the server.
        )
    try:
        yield port
    finally:
        child.terminate()
        child.wait()


def log_file(kind: Kind, home: Home) -> Path:
    """The file that a server writes its log to."""
    return home.logs / f"{kind}.log"


def _serve(kind: str, listener: socket.socket, home: Home) -> None:
    stop_with_parent(signal.SIGTERM)
    select.select([listener], [], [])
    gc.disable()  # Imports leave little garbage, and looking for it is a good part of their time.
    signal.alarm(STARTUP_SECONDS)
    import uvicorn
    from filelock import FileLock

    from uncloak.tasks.servers.guard import guarded

    class Server(uvicorn.Server):
        """Uvicorn holds a SIGTERM back until `startup` has ended, so a new database is never left half made."""

        async def startup(self, sockets: list[socket.socket] | None = None) -> None:
            with FileLock(home.prefect / "setup.lock"):  # Two first runs must not both create the schema.
                await super().startup(sockets)
            signal.alarm(0)
            gc.freeze()
            gc.enable()

        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            signal.alarm(SHUTDOWN_SECONDS)
            await super().shutdown(sockets)

    if kind == "mlflow":  # Its start-up hooks only tend jobs and an assistant, which we do not run.
        config = uvicorn.Config(guarded(_mlflow_app(home)), log_level="error", lifespan="off")
    else:
        config = uvicorn.Config(guarded(_prefect_app(home, kind != "prefect")), log_level="error", lifespan="on")
    Server(config).run([listener])


def _prefect_app(home: Home, temporary: bool) -> Any:
    os.environ["PREFECT_SERVER_UI_STATIC_DIRECTORY"] = str(home.prefect / "ui")
    os.environ["PREFECT_SERVER_UI_API_URL"] = "/api"  # On the page's own address, which a tunnel changes.
    from prefect.server.api.server import create_app

    return create_app(ephemeral=temporary, final=True)


def _mlflow_app(home: Home) -> Any:
    os.environ["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"
    from mlflow.server import ARTIFACT_ROOT_ENV_VAR, BACKEND_STORE_URI_ENV_VAR

    os.environ[BACKEND_STORE_URI_ENV_VAR] = f"sqlite:///{home.mlflow_database}"
    os.environ[ARTIFACT_ROOT_ENV_VAR] = str(home.mlflow_artifacts)
    from mlflow.server.fastapi_app import app

    return app


if __name__ == "__main__":
    _serve(sys.argv[1], socket.socket(fileno=int(sys.argv[2])), Home(Path(sys.argv[3])))
