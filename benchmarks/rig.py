"""What several benchmarks share: a throwaway home, a tiny champion, made-up posts and a way to time a command."""

import os
import random
import runpy
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import psutil

from uncloak.flows.commands.demo import SAMPLE

BIN = Path(sys.executable).parent
MODEL = "zh-hate"
# Nothing to download, and no fast tier, whose random audit could tell two runs apart.
_QUICK = ("lexicon.lists=[]", "evaluate.outside=false", "fast.epochs=0", "rate=3e-3", "head_rate=3e-3", "epochs=4")


class Cost(NamedTuple):
    """The time and the memory that a command took."""

    seconds: float
    largest_mb: float
    """Peak memory of the largest process."""
    total_mb: float
    """Peak of the sum over all its processes, servers included."""


class Rig:
    """A throwaway home, and the commands that run in it."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.home = folder, folder / "home"
        self.inbox, self.log = self.home / "inbox", folder / "commands.log"
        self.inbox.mkdir(parents=True)
        ours = ("UNCLOAK_", "PREFECT_", "MLFLOW_", "_RJEM_")  # Importing Polars has set the last in this process.
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
        self.environment = inherited | {"UNCLOAK_HOME": str(self.home), "DO_NOT_TRACK": "1"}

    @cached_property
    def training(self) -> list[str]:
        """The command that trains a two-layer model on the bundled sample."""
        backbone = self.folder / "backbone"
        backbone.mkdir()
        runpy.run_path(str(Path(__file__).parents[1] / "tests" / "support" / "backbones.py"))["bert"](backbone)
        quick = [f"--set={setting}" for setting in _QUICK]
        return ["uncloak", "train", MODEL, f"--data={SAMPLE / 'zh.jsonl'}", f"--backbone={backbone}", *quick]

    def deliver(self, posts: int) -> Path:
        """Put one file of short posts in the inbox. Their times are in no order, and one text in twenty is a repeat."""
        file = self.inbox / "crawl.csv"
        with file.open("w", encoding="utf-8") as crawl:
            crawl.write("id,text,created_at\n")
            crawl.writelines(_rows(posts))
        return file

    def start(self, program: str, *arguments: object, **variables: str) -> psutil.Popen:
        """Start a program of this environment, with its output going to the log."""
        with self.log.open("ab") as log:
            command = [BIN / program, *map(str, arguments)]
            return psutil.Popen(command, env=self.environment | variables, stdout=log, stderr=subprocess.STDOUT)

    def run(self, *command: object, watch: psutil.Process | None = None, **variables: str) -> Cost:
        """Run a command to its end, and return its cost.

        Memory is that of the command, or else of `watch`, and of its descendants. A page that they share counts once.
        """
        began, process = time.perf_counter(), self.start(*command, **variables)
        largest = total = 0.0
        while process.poll() is None:
            with suppress(psutil.Error):
                root = watch or process
                family = [root, *root.children(recursive=True)]
                sizes = [member.memory_full_info().pss / 2**20 for member in family]
                largest, total = max(largest, *sizes), max(total, sum(sizes))
            with suppress(psutil.TimeoutExpired):
                process.wait(0.5)
        if process.returncode:
            sys.exit(f"{command} failed:\n{self.log.read_text()[-2000:]}")
        return Cost(time.perf_counter() - began, largest, total)


def free_port() -> int:
    """A port of loopback at which nothing listens."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def _rows(posts: int) -> Iterator[str]:
    chance, now = random.Random(0), int(time.time())
    characters = [each for each in (SAMPLE / "zh.jsonl").read_text("utf-8") if "\u4e00" <= each <= "\u9fff"]
    text = ""
    for number in range(posts):
        if not text or chance.random() > 0.05:
            text = "".join(chance.choices(characters, k=chance.randint(8, 20)))
        yield f"{number},{text},{now - chance.randrange(30 * 86_400)}\n"
