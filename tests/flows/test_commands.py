"""Every command, through the real command line. Most run in this process, and share one home with a tiny model."""

import ast
import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import httpx
import polars as pl
import pytest
import typer
from prefect import get_client

from support.jobs import QUICK, request
from support.moderator import fill, read_sheet
from support.servers import dead_proxies, deploy_as_0_3_1, free_port, running, wait_for
from uncloak.flows.cli import app
from uncloak.flows.commands import demo
from uncloak.flows.commands.demo import SAMPLE
from uncloak.flows.commands.terminal import SafeStream
from uncloak.flows.score import score_posts
from uncloak.flows.train import train_model
from uncloak.tasks.servers.environment import port_is_open
from uncloak.tasks.servers.presence import ServerRecord
from uncloak.warehouse.current import current_verdicts
from uncloak.warehouse.home import Home

BIN = Path(sys.executable).parent
DATA = SAMPLE / "zh.jsonl"
BRIEF = [*QUICK, "fast.epochs=0", "disguise.copies=0"]
SET_BRIEF = [f"--set={setting}" for setting in BRIEF]


@pytest.fixture(scope="module")
def trained(prefect, backbone, tmp_path_factory):
    """A home with the champion zh-hate/1, which has scored its own training posts."""
    home = Home(tmp_path_factory.mktemp("trained"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("UNCLOAK_HOME", str(home.root))
        train_model(**vars(request("zh-hate", backbone["bert"], *BRIEF, "epochs=10")))
        score_posts([str(DATA)], lang="zh")
    return home


@pytest.fixture
def home(trained, settings):
    """The test's own copy of it."""
    shutil.copytree(trained.root, settings.home.root)
    return settings.home


@pytest.fixture
def process(environment, tmp_path):
    """Starts a command in a process of its own, behind proxies that do not answer."""
    for name in ("models.py", "tasks.py"):  # A user's own modules must not be mistaken for ours.
        (tmp_path / name).write_text("raise SystemExit('imported the wrong module')")

    def start(*arguments, output=subprocess.PIPE, **variables):
        command, variables = [BIN / "uncloak", *map(str, arguments)], environment | dead_proxies() | variables
        return subprocess.Popen(
            command, env=variables, cwd=tmp_path, stdout=output, stderr=subprocess.STDOUT, text=True
        )

    return start


def copy_prefect_database(home):
    """Spares a home's own server the slow creation of one."""
    home.prefect.mkdir(exist_ok=True)
    shared = Path(os.environ["PREFECT_HOME"]) / "prefect.db"
    with closing(sqlite3.connect(shared)) as source, closing(sqlite3.connect(home.prefect / "prefect.db")) as copy:
        source.backup(copy)


def commands(group, path=()):
    for name, command in group.commands.items():
        yield from commands(command, (*path, name)) if hasattr(command, "commands") else [(*path, name)]


def test_every_command_has_a_test():
    """A test runs a command with the fixture `uncloak` or `process`, and spells its name out."""
    tested = set()
    for file in Path(__file__).parents[1].rglob("test_*.py"):
        for call in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(call, ast.Call) and ast.unparse(call.func) in ("uncloak", "process"):
                words = tuple(getattr(argument, "value", None) for argument in call.args[:2])
                tested |= {words[:1], words}
    assert set(commands(typer.main.get_command(app))) - tested == set()


def test_help_imports_nothing_heavy(process):
    imported = process("--help", PYTHONPROFILEIMPORTTIME="1").communicate()[0].split()
    assert "typer" in imported
    assert not {"torch", "prefect", "mlflow", "polars", "pyarrow", "numpy"} & set(imported)


@pytest.mark.parametrize("option", [("--out", "scores.csv"), ("--lang", "?"), ("--budget-minutes", "nan")])
def test_score_refuses_a_bad_option_before_it_loads_anything(process, settings, option):
    printed = process("score", *option, PYTHONPROFILEIMPORTTIME="1").communicate()[0]
    assert "\nError: " in printed
    assert not {"torch", "prefect", "mlflow"} & set(printed.split())
    assert not settings.home.root.exists()


def test_importing_our_code_leaves_the_garbage_collector_alone():
    program = "import gc; before = gc.get_threshold(); import uncloak.flows.cli; assert gc.get_threshold() == before"
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["score", "absent.csv"], "No such file"),
        (["train", "vi-spans", "--set", "epoch=1"], "Did you mean 'epochs'"),
        (["train", "vi-span"], "vi-spans-paper, vi-spans-tuned, vi-spans"),
        (["score", "--model", "absent"], "No model 'absent'"),
    ],
)
def test_a_failure_is_one_line(uncloak, home, arguments, message):
    (line,) = uncloak(*arguments, fails=True).splitlines()
    assert message in line


def test_a_traceback_on_request_does_not_steer_the_terminal(process):
    printed = process("--traceback", "train", "\x1b]0;title\x07.toml").communicate()[0]
    assert "Traceback" in printed
    assert not {"\x1b", "\x07"} & set(printed)


def test_a_file_name_does_not_steer_the_terminal(uncloak, home, tmp_path):
    name = "a\x1b[2J\r\x9b\u202eb"
    (tmp_path / f"{name}.csv").write_text("id,text\n1,楼主是废物\n", "utf-8")
    printed = uncloak("score", tmp_path / f"{name}.csv")  # Log lines.
    printed += uncloak("review", "export", tmp_path / f"{name}.xlsx")  # A plain print.
    printed += uncloak("score", tmp_path / f"{name}.txt", fails=True)  # An error.
    assert r"a\u001b[2J\u000d\u009b\u202eb" in printed
    assert not set("\x1b\r\x9b\u202e") & set(printed)


def test_our_own_colours_and_progress_bars_pass(capsys, monkeypatch):
    from uncloak.flows.commands.display import console

    monkeypatch.setattr(sys, "stdout", SafeStream(sys.stdout, progress_bars=True))
    type(console)(force_terminal=True, color_system="standard", no_color=False).print(
        "a\x1b]0;b", style="red", highlight=False
    )
    print("\r50%", "\x1b[A", sep="", end="")
    assert capsys.readouterr().out == "\x1b[31ma\\u001b]0;b\x1b[0m\n\r50%\x1b[A"


def test_train_promote_and_rollback(uncloak, home, backbone):
    assert "zh-hate/2" in uncloak("train", "zh-hate", "--data", DATA, "--backbone", backbone["bert"], *SET_BRIEF)
    assert "zh-hate/2 is the champion." in uncloak("promote", "zh-hate/2")
    assert "zh-hate/1 is the champion again." in uncloak("rollback", "zh-hate")


def test_features_and_register(uncloak, home, backbone, tmp_path):
    job = tmp_path / "job"
    printed = uncloak("features", "zh-hate", "--out", job, "--data", DATA, "--backbone", backbone["bert"], *SET_BRIEF)
    assert f"python -m uncloak.models train {job}" in printed and any(job.iterdir())
    manifest = next(home.mlflow_artifacts.rglob("bundle/manifest.json"))
    assert "other/1 is the champion" in uncloak("register", manifest.parent, "--name", "other")


def last_json(printed):
    return json.loads(printed[printed.index("{\n") :])


def test_evaluate_and_crossvalidate(uncloak, home, backbone):
    figure = last_json(uncloak("evaluate", "zh-hate", "--json"))["post_macro_f1"]
    assert ["post_macro_f1", f"{figure:.2f}"] in map(str.split, uncloak("evaluate", "zh-hate").splitlines())
    options = ["--data", DATA, "--backbone", backbone["bert"], "--folds", 2, *SET_BRIEF]
    assert last_json(uncloak("crossvalidate", "zh-hate", *options))["model"]["runs"] == 2


def test_review_and_calibrate(uncloak, home, tmp_path):
    learnt = pl.read_ndjson(DATA).select("text", "label")
    # A sample counts only if the model has learnt from few of its posts.
    unseen = pl.concat(learnt.with_columns(pl.col("text") + ending) for ending in "啊吧呢哈呀嘛哦啦")
    unseen.write_ndjson(tmp_path / "unseen.jsonl")
    uncloak("score", tmp_path / "unseen.jsonl", "--lang", "zh")
    uncloak("review", "export", sheet := tmp_path / "sheet.csv", "--flagged", 0, "--unsure", 0, "--random", 500)
    labels = dict([*learnt.rows(), *unseen.rows()])
    verdicts = ["hateful" if labels[row["text"]] else "harmless" for row in read_sheet(sheet)]
    fill(sheet, {place: {"verdict": verdict} for place, verdict in enumerate(verdicts)})
    assert f"Stored {len(labels)} verdicts" in uncloak("review", "import", sheet)
    assert "zh-hate/2 is the champion" in uncloak("calibrate", "zh-hate", "--precision", 0.6)


def test_the_lexicon_commands(uncloak, home, tmp_path):
    built = uncloak("lexicon", "build", "zh-hate", "--data", DATA, *SET_BRIEF).split()[-1]
    assert built in uncloak("lexicon", "list")
    assert "proposals await review" in uncloak("lexicon", "refresh")
    uncloak("lexicon", "review", sheet := tmp_path / "terms.csv")
    sheet.write_text("term,lang,decision\n蛙呆,zh,accept\n", "utf-8")
    assert "Recorded 1 accepted" in uncloak("lexicon", "import", sheet)
    assert "No champion's lexicon changes." in uncloak("lexicon", "apply")
    assert "+ 蛙呆" in uncloak("lexicon", "diff", "zh-hate/1", "zh-hate/2")


def test_the_commands_that_look_after_the_home(uncloak, home, warehouse):
    assert "zh-hate/1" in uncloak("status")
    assert "verdicts" in uncloak("sql")
    assert Path(uncloak("report").split()[-1]).is_relative_to(home.reports)
    post = current_verdicts(warehouse).collect()["post_id"][0]
    assert "Forgot 1 post" in uncloak("forget", post)
    assert "Nothing was sent" in uncloak("proxy", "estimate", SAMPLE / "reclaim.jsonl")
    assert str(home.private) in uncloak("proxy", "purge")


def test_demo(uncloak, prefect, settings, backbone, monkeypatch):
    monkeypatch.setattr(demo, "SMALL_MULTILINGUAL", backbone["bert"])
    monkeypatch.setattr(demo, "FEW_POSTS", [*demo.FEW_POSTS, *BRIEF, "epochs=1"])
    assert "vi-spans " in uncloak("demo").partition("Scored posts")[2]
    assert (Home(settings.home.demo).reports / "latest.html").exists()
    assert not settings.home.mlflow_database.exists()


def test_score_behind_a_proxy_with_its_temporary_server(process, home, tmp_path):
    copy_prefect_database(home)
    score = process("score", DATA, "--lang", "zh", "--out", "scores.parquet")
    printed = score.communicate()[0]
    assert score.returncode == 0, printed
    assert pl.read_parquet(tmp_path / "scores.parquet")["score"].count() == pl.read_ndjson(DATA).height


def test_up_recovers_from_a_power_cut_and_serves(process, home, settings, tmp_path):
    with get_client(sync_client=True) as client:
        cut_short = running(client, nightly := deploy_as_0_3_1())
        copy_prefect_database(home)  # As a power cut leaves it: the slot is taken, and its lease is lost.
        client.delete_deployment(nightly)
    prefect, mlflow, log = free_port(), free_port(), tmp_path / "up.log"
    api, models = f"http://127.0.0.1:{prefect}/api", f"http://127.0.0.1:{mlflow}/api/2.0/mlflow/registered-models"
    variables = {"UNCLOAK_CRON": "30 3 1 7 *", "UNCLOAK_TZ": "Asia/Ho_Chi_Minh"}
    with log.open("w") as output:
        up = process("up", "--prefect-port", prefect, "--mlflow-port", mlflow, output=output, **variables)

    def ended():
        assert up.poll() is None, log.read_text()
        if "Ctrl-C" not in log.read_text():
            return None
        final = {"type": {"any_": ["COMPLETED", "FAILED", "CRASHED"]}}
        wanted = {"flow_runs": {"deployment_id": {"any_": [str(nightly)]}, "state": final}}
        runs = httpx.post(f"{api}/flow_runs/filter", json=wanted).json()
        return len(runs) == 2 and {run["id"]: run["state_name"] for run in runs}

    try:
        states = wait_for(ended)
        assert (states.pop(str(cut_short)), *states.values()) == ("Crashed", "Completed"), log.read_text()
        schedule = httpx.get(f"{api}/deployments/name/score-posts/nightly").json()["schedules"][0]["schedule"]
        assert (schedule["cron"], schedule["timezone"]) == tuple(variables.values())
        assert httpx.post(f"{api}/deployments/count").json() == 3
        assert ServerRecord(settings).live_url() == api
        assert "already running" in process("up").communicate()[0]

        tunnel = {"Host": "localhost:9000", "Origin": "http://localhost:9000"}
        assert httpx.get(f"http://127.0.0.1:{prefect}/ui-settings", headers=tunnel).json()["api_url"] == "/api"
        for port in (prefect, mlflow):
            assert "<script" in httpx.get(f"http://127.0.0.1:{port}/", headers=tunnel).text
            for foreign in ({"Host": "other.example"}, {"Origin": "http://localhost:8888"}):
                assert httpx.get(f"http://127.0.0.1:{port}/", headers=foreign).status_code == 403
        model = httpx.get(f"{models}/get?name=zh-hate").json()["registered_model"]
        assert model["aliases"] == [{"alias": "champion", "version": "1"}]
    finally:
        up.kill()
        up.wait()
    wait_for(lambda: not port_is_open(prefect) and not port_is_open(mlflow), 60)
