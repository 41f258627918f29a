import numpy as np
import polars as pl
import pytest

from support.stored import day_of_posts
from uncloak.warehouse.review.import_sheet import import_sheet
from uncloak.warehouse.scores.report_posts import ReportPosts
from uncloak.warehouse.scores.spikes import CHANCE, find_spikes, outliers

ORDINARY = {("forum", f"t{number}"): (number % 3, 20) for number in range(10)}


@pytest.fixture
def spikes(warehouse, settings):
    def found():
        return [
            (spike.subject, spike.worst_post["thread"] if spike.worst_post else spike.name, spike.flags, spike.posts)
            for spike in find_spikes(ReportPosts(warehouse, settings.zone))
        ]

    return found


def history(warehouse, threads=ORDINARY, **of_flagged):
    return [day_of_posts(warehouse, days_ago, threads, **of_flagged) for days_ago in (3, 2, 1)]


def judge_harmless(warehouse, ids, tmp_path):
    pl.DataFrame({"id": ids, "verdict": "harmless"}).write_csv(tmp_path / "verdicts.csv")
    import_sheet(warehouse, tmp_path / "verdicts.csv")


def test_a_thread_and_a_source_are_held_to_their_own_sources_usual(warehouse, spikes):
    rough = {("rough", f"t{number}"): (14, 20) for number in range(3)}
    history(warehouse, ORDINARY | rough | {("news", ""): (5, 200)})
    new = {("forum", "pile-on"): (14, 20), ("forum", "few"): (9, 9), ("news", ""): (60, 200), ("unseen", ""): (20, 20)}
    day_of_posts(warehouse, 0, ORDINARY | rough | new | {("forum", "busy"): (20, 400)})
    assert spikes() == [("source", "news", 60, 200), ("thread", "pile-on", 14, 20)]


def test_a_group_that_was_never_attacked_before(warehouse, spikes):
    history(warehouse, {("forum", ""): (30, 300)}, groups=["Region"])
    day_of_posts(warehouse, 0, {("forum", ""): (30, 300)}, groups=["Region", "Sexism"])
    assert spikes() == [("group", "Sexism", 30, 300)]


def test_a_review_clears_a_spike_and_makes_none(warehouse, spikes, tmp_path):
    usual = {("forum", ""): (30, 100)}
    judge_harmless(warehouse, [post for day in history(warehouse, usual) for post in day], tmp_path)
    day_of_posts(warehouse, 0, usual)
    assert spikes() == []
    flood = day_of_posts(warehouse, 0, {("forum", ""): (200, 200)})
    assert spikes() == [("source", "forum", 230, 300)]
    judge_harmless(warehouse, flood, tmp_path)
    assert spikes() == []


def test_on_the_first_day_a_run_is_compared_with_those_before(warehouse, spikes):
    day_of_posts(warehouse, 0, ORDINARY | {("forum", "old"): (10, 30)})
    assert spikes() == []
    day_of_posts(warehouse, 0, ORDINARY | {("forum", "pile-on"): (25, 30)})
    assert spikes() == [("thread", "pile-on", 25, 30)]


@pytest.mark.parametrize("days", [1, 3, 30])
def test_a_rate_that_wanders_from_day_to_day_is_no_spike(days):
    """With 100,000 posts a day, a binomial test would take nearly half of these days for spikes."""
    random, shape = np.random.default_rng(0), (100, days + 1)
    flags = random.binomial(100_000, 0.05 * random.lognormal(0, 0.2, shape))
    tables = (pl.DataFrame({"name": "a", "day": [None, *range(days)], "posts": 100_000, "flags": row}) for row in flags)
    assert sum(len(outliers(table, CHANCE["source"])) for table in tables) <= 2
