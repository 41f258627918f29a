"""benchmarks/reproduce.py, through the real `uncloak train` on a tiny backbone."""

import json
from pathlib import Path

import pytest

from benchmarks import reproduce
from support.jobs import QUICK
from uncloak.flows.commands.demo import SAMPLE
from uncloak.models.recipes.load import BUILT_IN
from uncloak.tasks.registry.versions import Registry
from uncloak.tasks.request import Request
from uncloak.warehouse.errors import UncloakError

ROWS = Path(reproduce.__file__).with_name("rows.toml")


def test_each_row_is_a_valid_training_and_each_papers_recipe_has_one():
    rows = reproduce.read_rows(ROWS, ["*"], None, [])
    runs = [run for row in rows for seed in (42, 2) for run in row.runs(seed)]
    assert len({run.name for run in runs}) == len(runs) == 2 * sum(row.folds or 1 for row in rows)
    assert {name for name in BUILT_IN if name.endswith(("-paper", "-tuned"))} <= {run.recipe for run in runs}
    with pytest.raises(UncloakError, match="state-tuned"):
        reproduce.read_rows(ROWS, ["state"], None, [])


def test_a_table_has_the_mean_and_students_interval():
    row = reproduce.Row("row", Request("zh-hate", "cold"))
    table = reproduce.markdown(row, {42: {"f1": 80}, 2: {"f1": 81}, 3: {"f1": 82}})
    assert "`uncloak train zh-hate --corpus cold`" in table
    assert "| f1 | 81.00 | 78.52 to 83.48 | 80.00 | 81.00 | 82.00 |" in table  # 81 ± 4.303 / √3


@pytest.mark.usefixtures("prefect")
def test_a_second_call_trains_only_the_run_that_failed(backbone, settings, uncloak, tmp_path, monkeypatch, capsys):
    row = {"recipe": "zh-quads-paper", "data": str(SAMPLE / "zh.jsonl"), "overrides": [*QUICK, "epochs=1"]}
    lines = ["[rows.tiny]", *(f"{key} = {json.dumps(value)}" for key, value in row.items())]
    (tmp_path / "rows.toml").write_text("\n".join(lines))
    command = [str(settings.home.root), "--file", str(tmp_path / "rows.toml"), "--backbone", backbone["bert"]]
    command += ["--seeds", "2"]
    started = []

    def fail_on_the_first_seed(arguments):
        started.append(arguments)
        if arguments[-1] != "train.seed=42":
            uncloak(*arguments)

    monkeypatch.setattr(reproduce, "uncloak", fail_on_the_first_seed)
    for _ in range(2):
        with pytest.raises(UncloakError, match=r"failed.*\n.*train\.seed=42$"):
            reproduce.main(command)
    assert [arguments[-1] for arguments in started] == ["train.seed=42", "train.seed=2", "train.seed=42"]
    registry, name = Registry(settings), started[1][started[1].index("--name") + 1]
    auc = registry.metrics(registry.resolve(f"{name}/1"))["test_post_auc"]
    assert f"| test_post_auc | {auc:.2f} |  | {auc:.2f} |" in capsys.readouterr().out
