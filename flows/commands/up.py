"""`uncloak up`: the Prefect server, the MLflow UI and the three deployments, on loopback."""

import os
import signal
import sys
from contextlib import ExitStack
from threading import Thread
from urllib.request import urlopen

from filelock import Timeout

from uncloak.tasks.alerts.outbox import Outbox
from uncloak.tasks.servers.environment import configure, port_is_open
from uncloak.tasks.servers.presence import ServerRecord
from uncloak.tasks.servers.process import PARENT
from uncloak.tasks.servers.server import LOOPBACK, STARTUP_SECONDS, Kind, log_file, server
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.home import Home
from uncloak.warehouse.settings import Settings


def up(settings: Settings, prefect_port: int, mlflow_port: int) -> None:
    """Serve until interrupted. A team's own server is used instead of started."""
    own_prefect, own_mlflow = configure(settings, prefect_port), not os.environ.get("MLFLOW_TRACKING_URI")
    Outbox(settings).check_destinations()
    home, record, api = settings.home, ServerRecord(settings), os.environ["PREFECT_API_URL"]
    settings.inbox.mkdir(parents=True, exist_ok=True)
    os.environ[PARENT] = str(os.getpid())  # Of the processes that Prefect starts for the deployments' runs.
    for stop in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, lambda *_: sys.exit(0))
    with ExitStack() as stack:
        try:
            stack.enter_context(record.lock.acquire(timeout=1))
        except Timeout as error:
            raise UncloakError(f"uncloak up is already running for {home.root}.") from error
        record.path.unlink(missing_ok=True)
        if own_prefect:
            _start(stack, "prefect", prefect_port, home)

        # Prefect reads its settings once, on import, so these imports wait until the environment is complete.
        from prefect import serve

        from uncloak.flows.deployments import nightly_schedule, prepare_deployments
        from uncloak.tasks.alerts.watch import watch_nights
        from uncloak.tasks.registry.versions import Registry

        schedule = nightly_schedule(settings)
        Registry(settings).experiment_id()
        if own_mlflow:
            _start(stack, "mlflow", mlflow_port, home)
            _wait_for("mlflow", f"http://{LOOPBACK}:{mlflow_port}/health", home)
        if own_prefect:
            _wait_for("prefect", f"{api}/health", home)
            record.announce(api, mlflow_port)
            stack.callback(record.path.unlink, missing_ok=True)
        nightly, retrain, refresh = prepare_deployments(home, schedule, own_prefect)
        print(
            f"Prefect  {api.removesuffix('/api')}\n"
            f"MLflow   {f'http://{LOOPBACK}:{mlflow_port}' if own_mlflow else 'your own server'}\n"
            f"Nightly  {nightly.full_name} scores {settings.inbox} at '{settings.cron}' ({settings.zone})\n"
            f"Retrain  PREFECT_API_URL={api} prefect deployment run {retrain.full_name}\n"
            f"Alerts   {'on' if settings.alerts else 'off: UNCLOAK_ALERTS names no destination'}\n"
            "Stop with Ctrl-C.",
            flush=True,
        )
        if settings.alerts:
            Thread(target=watch_nights, args=[settings], daemon=True).start()
        # The schedule stays active, so that the next start can see which nights were missed.
        serve(nightly, retrain, refresh, pause_on_shutdown=False, print_starting_message=False)


def _start(stack: ExitStack, kind: Kind, port: int, home: Home) -> None:
    try:
        stack.enter_context(server(kind, port, home))
    except OSError as error:
        raise UncloakError(f"Cannot serve on port {port}: {error}. Choose another with --{kind}-port.") from error
    port_is_open(port)  # The first connection starts it.


def _wait_for(kind: Kind, health: str, home: Home) -> None:
    try:
        urlopen(health, timeout=STARTUP_SECONDS).close()
    except OSError as error:
        raise UncloakError(f"The {kind} server did not start. Its log is {log_file(kind, home)}.") from error
