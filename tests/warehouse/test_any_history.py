"""Whatever happens to the files and the warehouse, the current verdicts are those of a plain model."""

import json
import tempfile
from collections import Counter, defaultdict
from dataclasses import replace
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

import hypothesis
import polars as pl
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from support.stored import ingest, no_grace, stage, write  # noqa: F401
from uncloak.tasks.forget import forget
from uncloak.warehouse.current import current_verdicts, record_champions
from uncloak.warehouse.home import Home
from uncloak.warehouse.maintenance.retention import expire
from uncloak.warehouse.scores.backlog import Backlog, Route, Scope
from uncloak.warehouse.scores.run_folder import SCORED, only_run
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.storage.store import Warehouse

POST_IDS, TEXTS, VERSIONS = "abcdef", ("x", "xx", "xxx"), st.integers(1, 3)
CHANGES = ("append", "append", "overwrite", "touch", "rename", "none")


class PlainModel:
    """The rules of docs/ingest.md and docs/warehouse.md, a row at a time."""

    def __init__(self):
        self.delivered = defaultdict(Counter)
        self.current, self.changed_at, self.texts = {}, {}, defaultdict(set)
        self.kept_out, self.scored, self.champions = set(), set(), []

    def ingest(self, files):
        before = {post: (text, len(self.texts[post])) for post, text in self.current.items()}
        for file, rows in files:
            old, self.delivered[file] = self.delivered[file], Counter(rows)
            for post, text in rows:
                old[post, text] -= 1
                if old[post, text] < 0 and (post, text) not in self.kept_out:
                    self.current[post] = text
                    self.texts[post].add(text)
        for post, text in self.current.items():
            if before.get(post) != (text, len(self.texts[post])):
                self.changed_at[post] = datetime.now(UTC)

    def score(self):
        self.scored |= {(post, text, self.champions[-1]) for post in self.current for text in self.texts[post]}

    def remove(self, post, kept_out):
        self.kept_out |= {(post, text) for text in kept_out}
        self.scored = {row for row in self.scored if row[0] != post}
        for table in (self.current, self.changed_at, self.texts):
            table.pop(post, None)

    def verdicts(self):
        for post, text in sorted(self.current.items()):
            version = next((each for each in self.champions[::-1] if (post, text, each) in self.scored), None)
            yield post, text, version, version and len(text) > version


class Pipeline(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.settings = replace(Settings.from_env(), home=Home(Path(self.folder.name)))
        self.warehouse, self.model = Warehouse(self.settings.home), PlainModel()
        self.names = (self.settings.home.inbox / f"{number}.jsonl" for number in count())
        self.files = [(next(self.names), []) for _ in range(3)]
        self.nights = []

    def teardown(self):
        self.folder.cleanup()

    @initialize(seed=st.randoms(use_true_random=True))
    def begin(self, seed):
        self.random = seed
        self.promote(1)

    @rule(scores=st.booleans())
    def night(self, scores):
        """The crawlers change their files, and a run reads them. It may be stopped before it scores."""
        changed = [file for file in self.random.sample(range(3), 3) if self._change(file)]
        self.nights.append(datetime.now(UTC))
        counts = ingest(self.warehouse, *(self.files[file][0] for file in changed), lang="vi")
        self.model.ingest((file, self.files[file][1]) for file in changed)
        assert counts.rows == sum(len(self.files[file][1]) for file in changed)
        if scores:
            self._score(self.model.champions[-1])
            self.model.score()

    @rule(version=VERSIONS)
    def promote(self, version):
        with self.warehouse.lock():
            record_champions(self.warehouse, [("hate", version, str(version))], "run")
        self.model.champions.append(version)
        self._next_night()

    @rule(version=VERSIONS)
    def trial(self, version):
        self._score(version, write(self.settings.home.root / "trial.jsonl", _lines(self._rows(), "trial")))
        self._next_night()

    @rule(post=st.sampled_from(POST_IDS))
    def forget(self, post):
        forget([("default", post)], self.settings)
        self.model.remove(post, TEXTS)
        self._next_night()

    @rule(nights=st.integers(1, 2))
    def retain(self, nights):
        before = self.nights[-nights:][0]
        with self.warehouse.lock():
            expire(self.warehouse, before)
        for post in [post for post, time in self.model.changed_at.items() if time < before]:
            self.model.remove(post, self.model.texts[post])
        self._next_night()

    @invariant()
    def agree(self):
        verdicts = current_verdicts(self.warehouse).select("post_id", "text", "model_version", "flagged")
        assert sorted(verdicts.collect().rows()) == list(self.model.verdicts())

    def _next_night(self):
        self.agree()
        self.night(scores=self.random.random() < 0.7)

    def _rows(self):
        return [(self.random.choice(POST_IDS), self.random.choice(TEXTS)) for _ in range(self.random.randint(1, 3))]

    def _change(self, file):
        path, rows = self.files[file]
        change = self.random.choice(CHANGES) if rows else "append"
        if change == "rename":
            path = path.rename(next(self.names))
        elif change == "append":
            rows = rows + self._rows()
        elif change == "overwrite":
            rows = rows[1:] + self._rows()
        if change != "none":
            self.files[file] = (write(path, _lines(rows, file)), rows)
        return change != "none"

    def _score(self, version, trial=None):
        """Work off the backlog with a model that flags a text if it is longer than the version's number."""
        with only_run(self.warehouse):
            given = [batch.posts for batch in stage(self.warehouse, trial, lang="vi")] if trial else []
            route = Route("hate", version, str(version), ("vi",))
            backlog = Backlog(self.warehouse, route, Scope(given, trial=bool(trial)), "run")
            while backlog.fresh:
                posts = pl.read_parquet(shard := backlog.take(100))
                rows = posts.with_columns(status=pl.lit("ok"), flagged=pl.col("text").str.len_chars() > version)
                rows.drop("text").write_parquet(shard.with_suffix(SCORED))
                backlog.commit(shard.with_suffix(SCORED))
            backlog.commit_the_rest()


def _lines(rows, crawler):
    return "".join(json.dumps({"id": post, "text": text, "crawler": crawler}) + "\n" for post, text in rows)


def test_the_verdicts_equal_a_plain_models_after_every_step():
    briefly = hypothesis.settings(max_examples=5, stateful_step_count=9, phases=["generate"])
    run_state_machine_as_test(Pipeline, settings=briefly)
