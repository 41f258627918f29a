"""Trains the rows of docs/results.md with `uncloak train`, and reports each figure's mean over seeds and its interval.

python benchmarks/reproduce.py HOME                       # every row of rows.toml
python benchmarks/reproduce.py HOME 'state-*' --seeds 5   # some rows

HOME is a folder for these runs alone. The same command goes on after a kill: a registered run is read from the
registry, and an unfinished one continues from its checkpoint. After a change to the code, give a new folder.
"""

import argparse
import math
import os
import re
import shlex
import subprocess
import sys
import tomllib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatch
from pathlib import Path
from statistics import fmean, stdev

from scipy import stats

from uncloak.models.metrics.measures import Metrics
from uncloak.tasks.request import Request
from uncloak.tasks.servers.environment import configure_libraries
from uncloak.warehouse.errors import UncloakError, unknown
from uncloak.warehouse.fingerprint import fingerprint
from uncloak.warehouse.settings import Settings

SEEDS = (42, 2, 3, 4, 5, 6, 7, 8, 9, 10)
REPORTED = re.compile(r"(full_model_|baseline_)?test_|robustness/|outside/(linear/)?report/")
"""The metrics of a training's MLflow run that come from test posts."""


@dataclass(frozen=True)
class Row:
    """One row of results: what to train, and on how many folds."""

    name: str
    request: Request
    folds: int = 0

    def runs(self, seed: int) -> list[Request]:
        """The trainings of one seed. Their names follow from their recipes, so a changed row is trained again."""
        folds = [[f"split.folds={self.folds}", f"split.fold={fold}"] for fold in range(self.folds)] or [[]]
        runs = [replace(self.request, overrides=[*self.request.overrides, *f, f"train.seed={seed}"]) for f in folds]
        return [replace(run, name=f"{self.name}-{fingerprint(run.plan().recipe, run.data)[:8]}") for run in runs]


@dataclass
class Result:
    """A row's figures by seed, and the commands that failed."""

    figures: dict[int, Metrics] = field(default_factory=dict)
    failed: list[str] = field(default_factory=list)


def read_rows(file: Path, patterns: Sequence[str], backbone: str | None, overrides: Sequence[str]) -> list[Row]:
    """The rows whose names match a pattern, with the command line's backbone and overrides."""
    table = tomllib.loads(file.read_text("utf-8"))
    for pattern in patterns:
        if not any(fnmatch(name, pattern) for name in table["rows"]):
            raise unknown("row", pattern, table["rows"])
    rows = []
    for name, row in table["rows"].items():
        if any(fnmatch(name, pattern) for pattern in patterns):
            shared = [override for key in row.pop("sets", ()) for override in table["sets"][key]]
            row["overrides"] = [*shared, *row.get("overrides", ()), *overrides]
            if row.get("corpus"):
                row["overrides"].insert(0, "evaluate.outside=false")
            row["backbone"], folds = backbone or row.get("backbone"), row.pop("folds", 0)
            rows.append(Row(name, Request(**row), folds))
    return rows


def arguments_of(run: Request) -> list[str]:
    """The arguments of `uncloak` that train a run."""
    options = {"--corpus": run.corpus, "--data": run.data, "--backbone": run.backbone, "--name": run.name}
    pairs = [*options.items(), *(("--set", override) for override in run.overrides)]
    return ["train", run.recipe, *(word for option, value in pairs if value for word in (option, value))]


def uncloak(arguments: Sequence[str]) -> None:
    """Run the command of this Python environment. Its output joins the log, and leaves stdout to the tables."""
    subprocess.run([Path(sys.executable).with_name("uncloak"), *arguments], stdout=sys.stderr, check=False)


def registered_figures(run: Request) -> Metrics | None:
    """The test figures of a run, if it is registered."""
    from uncloak.tasks.registry.versions import Registry  # MLflow reads the environment as it is imported.

    registry = Registry(Settings.from_env())
    if not (version := registry.find(f"{run.name}/1")):
        return None
    figures = {name: value for name, value in registry.metrics(version).items() if REPORTED.match(name)}
    if not run.plan().recipe.fast.epochs:
        return figures
    # A seed's fast tier may be off, and then its test figures are the full model's.
    return {f"full_model_{name}": value for name, value in figures.items() if name.startswith("test_")} | figures


def reproduce(rows: Sequence[Row], seeds: Sequence[int]) -> dict[str, Result]:
    """Train what is not registered yet, a seed of all rows at a time. A run that fails does not stop the others."""
    planned = [(row, seed, row.runs(seed)) for seed in seeds for row in rows]  # A bad row fails before any training.
    results = {row.name: Result() for row in rows}
    for row, seed, runs in planned:
        folds = []
        for run in runs:
            if registered_figures(run) is None:
                print(command := shlex.join(["uncloak", *arguments_of(run)]), file=sys.stderr, flush=True)
                uncloak(arguments_of(run))
            if (figures := registered_figures(run)) is None:
                results[row.name].failed.append(command)
                break
            folds.append(figures)
        else:
            results[row.name].figures[seed] = {name: fmean(fold[name] for fold in folds) for name in _in_all(folds)}
    return results


def _in_all(runs: Iterable[Metrics]) -> list[str]:
    return sorted(set.intersection(*map(set, runs)))


def interval(values: Sequence[float]) -> str:
    """Student's 95% confidence interval of the mean. One value has none."""
    if len(values) < 2:
        return ""
    margin = stats.t.ppf(0.975, len(values) - 1) * stdev(values) / math.sqrt(len(values))
    return f"{fmean(values) - margin:.2f} to {fmean(values) + margin:.2f}"


def markdown(row: Row, figures: dict[int, Metrics]) -> str:
    """A row's command, and a table of its figures."""
    lines = [["Figure", "Mean", "95% interval", *(f"Seed {seed}" for seed in figures)]]
    lines.append(["---"] * len(lines[0]))
    for name in _in_all(figures.values()):
        values = [of_seed[name] for of_seed in figures.values()]
        lines.append([name, f"{fmean(values):.2f}", interval(values), *(f"{value:.2f}" for value in values)])
    command = shlex.join(["uncloak", *arguments_of(row.request)])
    folds = f", the mean of {row.folds} folds" if row.folds else ""
    return f"## {row.name}\n\n`{command}`{folds}\n\n" + "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def main(argv: Sequence[str] | None = None) -> None:
    """Reproduce the rows that the arguments name, and print their tables."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("home", type=Path)
    parser.add_argument("rows", nargs="*", default=["*"], help="names or patterns")
    parser.add_argument("--seeds", type=int, default=3, choices=range(1, len(SEEDS) + 1), metavar="N", help="default 3")
    parser.add_argument("--backbone", help="in place of each row's own")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="for each row")
    parser.add_argument("--file", type=Path, default=Path(__file__).with_name("rows.toml"), help="other rows")
    args = parser.parse_args(argv)
    # In a working home, its accepted terms and its crawl would join the training, and its registry would fill up.
    os.environ.update(UNCLOAK_HOME=str(args.home.resolve()), MLFLOW_TRACKING_URI="")
    configure_libraries()

    rows = read_rows(args.file, args.rows, args.backbone, args.set)
    results = reproduce(rows, SEEDS[: args.seeds])
    for row in rows:
        if figures := results[row.name].figures:
            print(markdown(row, figures))
    if failed := [command for result in results.values() for command in result.failed]:
        raise UncloakError("\n".join(["These runs failed, and their seeds are in no table:", *failed]))


if __name__ == "__main__":
    try:
        main()
    except UncloakError as error:
        sys.exit(f"Error: {error}")
