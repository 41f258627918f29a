"""Proxies, Prefect profiles, who may talk to our servers, and children that stop with their parent."""

import hashlib
import os
import socket
import socketserver
import subprocess
import sys
import threading
from unittest.mock import patch
from urllib.parse import urlsplit

import httpx
import pytest
import requests
from huggingface_hub.utils import close_session, get_session
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from support.servers import free_port, wait_for
from uncloak.tasks.servers.environment import configure, port_is_open
from uncloak.tasks.servers.process import PARENT
from uncloak.warehouse.datasets.downloads import _download


@pytest.fixture(autouse=True)
def _own_environment():
    with patch.dict(os.environ):
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            del os.environ[name]
        yield


@pytest.mark.parametrize(
    ("host", "origin", "status"),
    [
        ("127.0.0.1:4200", None, 200),
        ("localhost:9000", "http://localhost:9000", 200),  # Through a tunnel.
        ("[::1]:9000", "http://[::1]:9000", 200),
        ("other.example", None, 403),
        ("other.example:4200", "http://other.example:4200", 403),
        ("localhost.other.example", None, 403),
        ("localhost:4200", "http://other.example", 403),
        ("localhost:4200", "http://localhost:8888", 403),
        ("localhost:4200", "null", 403),
    ],
)
def test_a_server_answers_only_to_its_own_host_and_origin(prefect, host, origin, status):
    headers = {"Host": host} | ({"Origin": origin} if origin else {})
    assert httpx.post(f"{prefect}/flows/filter", headers=headers).status_code == status
    with socket.create_connection(("127.0.0.1", urlsplit(prefect).port)) as ours:
        try:
            with connect(f"ws://{host}/api/events/out", sock=ours, origin=origin, subprotocols=["prefect"]):
                assert status == 200
        except InvalidStatus as refusal:
            assert refusal.response.status_code == status


@pytest.mark.parametrize("case", [str.lower, str.upper])
@pytest.mark.parametrize(
    ("variable", "scheme"), [("http_proxy", "http"), ("all_proxy", "socks5"), ("all_proxy", "socks")]
)
def test_loopback_does_not_go_through_a_proxy(prefect, settings, case, variable, scheme):
    os.environ.update({case(variable): f"{scheme}://127.0.0.1:{free_port()}", case("no_proxy"): "intranet.example"})
    configure(settings)
    assert httpx.get(f"{prefect}/health").json() is True  # Prefect's client.
    assert requests.get(f"{prefect}/health").json() is True  # MLflow's.
    with connect(f"ws{prefect.removeprefix('http')}/events/out", subprotocols=["prefect"]):
        assert os.environ["no_proxy"].startswith("intranet.example,")


class Socks(socketserver.StreamRequestHandler):
    """A SOCKS5 proxy that answers each request itself."""

    def handle(self):
        for reply in (b"\5\0", b"\5\0\0\1" + bytes(6), b"HTTP/1.0 200 OK\r\n\r\nproxied"):
            self.request.recv(4096)
            self.request.sendall(reply)


def test_downloads_go_through_a_socks_proxy(settings, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    with socketserver.TCPServer(("127.0.0.1", 0), Socks) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        os.environ["ALL_PROXY"] = f"socks5://127.0.0.1:{proxy.server_address[1]}"
        configure(settings)
        url = f"http://127.1:{free_port()}/file"  # A spelling of loopback that is not exempt.
        try:
            _download(url, hashlib.sha256(b"proxied").hexdigest(), tmp_path / "corpus")
            close_session()
            assert get_session().get(url).content == (tmp_path / "corpus").read_bytes() == b"proxied"
        finally:
            close_session()
            proxy.shutdown()


def log_in(folder, url):
    (folder / "profiles.toml").write_text(
        f'active = "team"\n[profiles.team]\nPREFECT_API_URL = "{url}"\nPREFECT_API_AUTH_STRING = "name:secret"\n'
    )
    os.environ["PREFECT_HOME"] = str(folder)
    for name in ("PREFECT_API_URL", "PREFECT_PROFILES_PATH"):
        os.environ.pop(name, None)


def test_the_login_of_a_prefect_profile_is_used(prefect, settings, tmp_path):
    from prefect.settings import Settings

    log_in(tmp_path, prefect)
    assert not configure(settings)
    api = Settings().api
    assert (api.url, api.auth_string.get_secret_value()) == (prefect, "name:secret")


def test_a_profile_that_names_a_stopped_local_server_is_passed_over(settings, tmp_path):
    log_in(tmp_path, f"http://127.0.0.1:{(port := free_port())}/api")
    assert configure(settings, serve_on=port)
    assert os.environ["PREFECT_HOME"] == str(settings.home.prefect)


def test_a_killed_command_takes_its_prefect_server_along(environment):
    waiting = "from uncloak.flows.commands.arguments import *; start(); print(os.environ['PREFECT_API_URL']); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-uc", waiting], env=environment, **pipes) as command:
        port = urlsplit(command.stdout.readline()).port
        assert port_is_open(port)
        command.kill()
    wait_for(lambda: not port_is_open(port), 60)


def test_a_deployments_process_is_tuned_and_stops_with_its_parent():
    program = (
        "import gc, time, uncloak.flows; before = gc.get_threshold(); import uncloak.flows.worker;"
        "print(gc.get_threshold() > before, flush=True); time.sleep(600)"
    )
    parent = ["sh", "-c", f'{PARENT}=$$ "$0" -c "$1" & wait', sys.executable, program]
    with subprocess.Popen(parent, stdout=subprocess.PIPE, text=True) as up:
        assert up.stdout.readline() == "True\n"
        up.kill()
        up.communicate(timeout=60)  # It returns once the child has closed the pipe too.


def test_local_dask_serves_no_pages():
    from distributed import LocalCluster

    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0", "processes": False}
    with LocalCluster(n_workers=1, scheduler_kwargs={"dashboard": False}, **local) as cluster:
        for node in (cluster.scheduler, *cluster.workers.values()):
            for page in ("health", "json/identity.json", "info/main/logs.html"):
                assert httpx.get(f"http://127.0.0.1:{node.http_server.port}/{page}").status_code == 404
