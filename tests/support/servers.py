"""Ports, proxies, a receiver of alerts and Prefect runs, for tests of the servers."""

import json
import socket
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from prefect.deployments.runner import RunnerDeployment
from prefect.states import Pending, Running
from prefect.types.entrypoint import EntrypointType

from uncloak.flows.score import score_posts


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def dead_proxies():
    """Variables that send every request to a closed port."""
    address = f"127.0.0.1:{free_port()}"
    return {"http_proxy": f"http://{address}", "HTTPS_PROXY": f"http://{address}", "all_proxy": f"socks5://{address}"}


@contextmanager
def receiver():
    """A webhook on loopback. It answers with its `status`, and keeps the `messages` that it accepts."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["message"]
            server.messages += [message] if server.status == 200 else []
            self.send_response(server.status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.status, server.messages, server.url = 200, [], f"json://me:secret@127.0.0.1:{server.server_port}/"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def wait_for(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.5)
    return result


def deploy_as_0_3_1():
    """The id of `score-posts/nightly`, as that release made it."""
    options = {"entrypoint_type": EntrypointType.MODULE_PATH, "concurrency_limit": 1}
    return RunnerDeployment.from_flow(score_posts, "nightly", **options).apply()


def running(client, deployment=None, **parameters):
    """A run that has begun, and holds its deployment's slot. Without a deployment, it is a command's."""
    if deployment:
        run = client.create_flow_run_from_deployment(deployment, parameters=parameters)
    else:
        run = client.create_flow_run(score_posts)
    for state in (Pending(), Running()):
        assert client.set_flow_run_state(run.id, state).state.type == state.type
    return run.id
