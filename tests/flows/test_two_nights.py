"""The nightly flow on a team's own Prefect and MLflow servers: the comparison with earlier days, alerts and links."""

import re
from datetime import timedelta
from urllib.parse import urlsplit

import httpx
import polars as pl
import pytest
from prefect import flow, get_client
from prefect.context import SettingsContext, get_settings_context
from prefect.settings import Settings as PrefectSettings

from support.releases import unpack
from support.servers import receiver
from support.stored import no_grace  # noqa: F401
from uncloak.flows.score import score_posts
from uncloak.tasks.registry import tracking
from uncloak.tasks.registry.relocate import relocate_store
from uncloak.tasks.registry.versions import Registry
from uncloak.tasks.servers.server import server
from uncloak.warehouse.current import current_verdicts
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.home import Home
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.tables.scores import SCORES

INSULT, HARMLESS = "這個博主是廢物", "楼主说得对"


@pytest.fixture
def team(prefect, settings, tmp_path, monkeypatch):
    """The addresses of both UIs. uncloak is given them with a password, and finds toy champions in MLflow."""
    relocate_store(store := Home(unpack("0.3.1", tmp_path / "team")))
    prefect_ui = f"http://localhost:{urlsplit(prefect).port}"
    monkeypatch.delenv("PREFECT_UI_URL")
    monkeypatch.setenv("PREFECT_API_URL", f"{prefect_ui.replace('//', '//me:secret@')}/api")
    monkeypatch.setenv("UNCLOAK_MODELS", "zh-hate")
    monkeypatch.setenv("UNCLOAK_PRECISION", "fp32")
    read_afresh = SettingsContext(profile=get_settings_context().profile, settings=PrefectSettings())
    with server("mlflow", 0, store) as port, read_afresh:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:secret@localhost:{port}")
        yield prefect_ui, f"http://localhost:{port}"


def night(settings, name, threads):
    posts = [{"thread": thread, "text": text} for thread, texts in threads.items() for text in texts]
    settings.inbox.mkdir(parents=True, exist_ok=True)
    rows = pl.DataFrame(posts).with_columns(id=pl.format(f"{name}-{{}}", pl.int_range(pl.len())))
    rows.write_csv(settings.inbox / f"{name}.csv")
    return score_posts()


def last_link():
    with get_client(sync_client=True) as client:
        links = [artifact for artifact in client.read_artifacts() if artifact.type == "markdown"]
    return re.fullmatch(r"\[.*\]\((.*)\)", max(links, key=lambda link: link.created).data)[1]


def artifact(mlflow_ui, link, path):
    run_id = re.fullmatch(rf"{mlflow_ui}/#/experiments/\d+/runs/(\w+).*", link)[1]
    return httpx.get(f"{mlflow_ui}/get-artifact", params={"run_id": run_id, "path": path}).raise_for_status()


def test_two_nights_and_a_training_on_a_teams_servers(team, settings, warehouse, monkeypatch):
    prefect_ui, mlflow_ui = team
    ordinary = {f"t{number}": [INSULT] + [HARMLESS] * 19 for number in range(10)}
    registry = Registry(settings)
    trainings = len(registry.client.search_runs([registry.experiment_id()]))
    with receiver() as hook:
        monkeypatch.setenv("UNCLOAK_ALERTS", hook.url)
        night(settings, "monday", ordinary)
        assert current_verdicts().collect()["flagged"].sum() == 10 and not hook.messages
        for file in warehouse.files(SCORES):
            rows = pl.read_parquet(file).with_columns(pl.col("scored_at") - timedelta(days=1))
            SCORES.write(SCORES.conform(rows.to_arrow()), file)
        (settings.inbox / "broken.xlsx").write_text("no workbook")
        with pytest.raises(UncloakError, match=r"broken\.xlsx"):
            night(settings, "tuesday", ordinary | {"pile-on": [INSULT] * 50})

    (message,) = hook.messages
    *lines, run_link, report_link = message.splitlines()
    assert lines[0].endswith("stored 250 posts and scored 250. Problems: 1.")
    assert "Spike of hate in a thread of default: 50 of 50 new posts (100.0%), where 5.2% is usual." in lines
    with get_client(sync_client=True) as client:
        assert client.read_flow_run(run_link.removeprefix(f"{prefect_ui}/runs/flow-run/")).state.is_failed()
    assert report_link == last_link()
    page = artifact(mlflow_ui, report_link, report_link.partition("/artifacts/")[2]).text
    assert re.search(r"Chinese 250 24\.0% 5\.0% shifted", " ".join(re.sub("<[^>]*>", " ", page).split()))
    assert len(registry.client.search_runs([registry.experiment_id()])) == trainings

    @flow
    def train():
        with tracking.tracked_run(Registry(Settings.from_env()), "zh-hate"):
            lexicon = next(registry.bundle_folder(registry.resolve("zh-hate")).rglob("lexicon.parquet"))
            tracking.log_lexicon(lexicon, "fingerprint", 1)
            return pl.read_parquet(lexicon)["term"].to_list()

    terms, table = train(), artifact(mlflow_ui, last_link(), "lexicon/terms.json").json()
    assert terms and [row[table["columns"].index("term")] for row in table["data"]] == terms
    tags = registry.client.get_run(last_link().rpartition("/")[2]).data.tags
    assert tags["prefect.flow_run_url"] == f"{prefect_ui}/runs/flow-run/{tags['prefect.flow_run_id']}"
