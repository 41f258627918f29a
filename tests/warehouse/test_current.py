import duckdb
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from support.stored import deliver, score
from uncloak.warehouse.current import current_verdicts, record_champions, verdicts_sql
from uncloak.warehouse.home import Home
from uncloak.warehouse.storage.store import Warehouse
from uncloak.warehouse.tables.scores import CHAMPIONS

SPAN = {"start": 0, "end": 1, "text": "a", "score": 0.5}
UNSUPPORTED = {"status": "unsupported_language"}


@pytest.fixture
def warehouse(tmp_path):
    warehouse = Warehouse(Home(tmp_path / "it's home"))
    deliver(warehouse, tmp_path / "a.csv", "id,text\n1,a\n2,b\n3,c\n")
    return warehouse


def says(probability, flagged=False, **more):
    return {"score": probability, "flagged": flagged, **more}


def crown(warehouse, *champions):
    with warehouse.lock():
        record_champions(warehouse, champions, "run")


def verdicts(warehouse, *columns):
    """By post id, after checking that polars and DuckDB agree."""
    ours = current_verdicts(warehouse).sort("post_id").collect()
    theirs = pl.DataFrame(duckdb.connect().sql(f"{verdicts_sql(warehouse)} FROM verdicts ORDER BY post_id"))
    assert_frame_equal(ours, theirs.with_columns(pl.selectors.datetime().dt.convert_time_zone("UTC")))
    return ours.select(columns).rows()


def test_a_flag_beats_a_higher_score_and_any_score_beats_none(warehouse):
    crown(warehouse, ("a", 1), ("b", 1))
    score(warehouse, "a", 1, {"1": says(0.4, True), "2": says(0.1, spans=[SPAN]), "3": says(0.0)})
    score(warehouse, "b", 1, {"1": says(0.6, spans=[SPAN]), "2": says(0.2, spans=[]), "3": UNSUPPORTED})
    assert verdicts(warehouse, "model", "score", "flagged", "spans") == [
        ("a", 0.4, True, [SPAN]),
        ("b", 0.2, False, []),
        ("a", 0.0, False, None),
    ]


def test_promotion_rollback_and_experiments(warehouse):
    crown(warehouse, ("a", 1), ("retired", 1))
    score(warehouse, "a", 1, {"1": says(0.1), "2": says(0.1)})
    for model, version in (("a", 3), ("trial", 1), ("retired", 1)):
        score(warehouse, model, version, dict.fromkeys("123", says(0.9, True)))
    crown(warehouse, ("a", 2))
    score(warehouse, "a", 2, {"1": says(0.2)})
    assert verdicts(warehouse, "model_version", "status") == [(2, "ok"), (1, "ok"), (None, "pending")]
    crown(warehouse, ("a", 1))
    crown(warehouse, ("a", 1))
    assert verdicts(warehouse, "model_version") == [(1,), (1,), (None,)]
    assert len(warehouse.scan(CHAMPIONS).collect()) == 4


def test_an_edit_is_pending_and_reclaimed_use_is_no_score_of_hate(warehouse, tmp_path):
    crown(warehouse, ("a", 1), ("reclaim", 1))
    score(warehouse, "a", 1, dict.fromkeys("123", says(0.3)))
    score(warehouse, "reclaim", 1, {"1": says(0.9, None, reclaimed=True), "2": {"status": "no_term"}})
    deliver(warehouse, tmp_path / "a.csv", "id,text\n3,edited\n")
    assert verdicts(warehouse, "text", "status", "score", "reclaimed") == [
        ("a", "ok", 0.3, True),
        ("b", "ok", 0.3, None),
        ("edited", "pending", None, None),
    ]


def test_a_home_without_a_record_of_champions(warehouse, settings):
    score(warehouse, "zh-hate", 1, dict.fromkeys("123", says(0.1)))
    score(warehouse, "zh-hate", 2, dict.fromkeys("123", says(0.2)))
    score(warehouse, "zh-hate", 3, {"1": says(0.3)})
    score(warehouse, "trial", 1, dict.fromkeys("123", says(0.9)))
    assert current_verdicts(warehouse).collect()["score"].to_list() == [0.2] * 3
    assert current_verdicts().collect().is_empty()
