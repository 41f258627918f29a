"""A Prefect server that lives as long as one command, and starts on the first connection to its port.

Prefect's own temporary server makes the command import the server's code too, outlives a command that is killed, and
can be killed halfway through creating its database. This one watches a pipe that closes when the command ends.
"""

import atexit
import gc
import os
import select
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

from filelock import FileLock

STARTUP_SECONDS = 180
SHUTDOWN_SECONDS = 5


def reserve(host: str, log: Path) -> int:
    """Returns the port. Requests wait in its queue until the server is up."""
    log.parent.mkdir(parents=True, exist_ok=True)
    with socket.create_server((host, 0)) as listener, log.open("ab") as output:
        server = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(listener.fileno())],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            pass_fds=[listener.fileno()],
            start_new_session=True,  # Ctrl-C must stop the flow first, while it can still report to the server.
        )
        atexit.register(server.communicate)  # Registered before Prefect's own hooks, so it runs after them.
        return listener.getsockname()[1]


def _serve(listener: socket.socket) -> None:
    gc.disable()  # Imports leave little garbage, and looking for it is a good part of their time.
    _leave_if_orphaned([listener], wait=None)
    signal.alarm(STARTUP_SECONDS)
    import uvicorn
    from prefect.server.api.server import create_app

    _leave_if_orphaned([], wait=0)
    server = uvicorn.Server(uvicorn.Config(create_app(ephemeral=True, final=True), log_level="error", lifespan="on"))
    serving = threading.Thread(target=server.run, args=[[listener]])
    with FileLock(Path(os.environ["PREFECT_HOME"]) / "setup.lock"):  # Two first runs must not both create the schema.
        serving.start()
        while not server.started:
            if not serving.is_alive():
                sys.exit(1)
            time.sleep(0.02)
    signal.alarm(0)
    gc.freeze()
    gc.enable()
    sys.stdin.read()
    signal.alarm(SHUTDOWN_SECONDS)
    server.should_exit = True
    serving.join()
    os._exit(0)  # Everything is stored, and the command is waiting.


def _leave_if_orphaned(or_until: list[socket.socket], wait: float | None) -> None:
    if sys.stdin in select.select([sys.stdin, *or_until], [], [], wait)[0]:
        os._exit(0)


if __name__ == "__main__":
    _serve(socket.socket(fileno=int(sys.argv[1])))
