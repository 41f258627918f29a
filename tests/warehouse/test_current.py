from datetime import UTC, datetime

import duckdb
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from support.stored import deliver, no_grace, score  # noqa: F401
from uncloak.warehouse.current import current_verdicts, record_champions, verdicts_sql
from uncloak.warehouse.home import Home
from uncloak.warehouse.maintenance import compaction
from uncloak.warehouse.review.import_sheet import review_post
from uncloak.warehouse.scores.recent_verdicts import KEY, Recent, flagged_by_run
from uncloak.warehouse.storage.store import Warehouse
from uncloak.warehouse.tables.crawl import POSTS
from uncloak.warehouse.tables.review import REVIEWS
from uncloak.warehouse.tables.scores import CHAMPIONS, SCORES
from uncloak.warehouse.tables.upgrades import UNKNOWN, fill_in_digests

SPAN = {"start": 0, "end": 1, "text": "a", "score": 0.5}
UNSUPPORTED = {"status": "unsupported_language"}


@pytest.fixture
def warehouse(tmp_path):
    warehouse = Warehouse(Home(tmp_path / 'it\'s [my] "home" *?' / "model=x"))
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


def test_a_flag_is_lifted_if_all_the_slurs_that_it_rests_on_are_harmless(warehouse, tmp_path):
    deliver(warehouse, tmp_path / "b.csv", "id,text,bio\n4,d,out\n5,e,\n6,f,\n7,g,\n")
    crown(warehouse, ("a", 1), ("b", 1), ("reclaim", 1))
    flag = says(0.9, True, kind="group_attack", groups=["LGBTQ"])
    on_slurs, harmless = flag | {"rests_on": ["x", "y"]}, says(0.9, None, reclaimed=True, harmless_slurs=["y", "x"])
    score(warehouse, "a", 1, dict.fromkeys("134567", on_slurs) | {"2": flag})
    score(warehouse, "b", 1, {"6": says(0.6, True, kind="threat")})
    others = {"3": harmless | {"harmless_slurs": ["x"]}, "5": harmless | {"harmless_slurs": None}}
    score(warehouse, "reclaim", 1, dict.fromkeys("12467", harmless) | others)
    assert flagged_by_run(warehouse, "run") == 4
    review_post(warehouse, "7", None, {"verdict": "hateful"})
    lifted = (False, True, None, None, "Flagged only for slurs that are not derogatory here: x, y")
    stands = (True, True, "group_attack", ["LGBTQ"], None)
    expected = [lifted, stands, stands, lifted, stands, (True, True, "threat", None, None), stands]
    assert verdicts(warehouse, "flagged", "model_flagged", "kind", "groups", "lifted") == expected


def test_a_home_without_a_record_of_champions(warehouse, settings):
    score(warehouse, "zh-hate", 1, dict.fromkeys("123", says(0.1)))
    score(warehouse, "zh-hate", 2, dict.fromkeys("123", says(0.2)))
    score(warehouse, "zh-hate", 3, {"1": says(0.3)})
    score(warehouse, "trial", 1, dict.fromkeys("123", says(0.9)))
    assert current_verdicts(warehouse).collect()["score"].to_list() == [0.2] * 3
    assert current_verdicts().collect().is_empty()
    assert verdicts(warehouse, "score") == [(0.2,)] * 3


def test_a_quadruple_model_decides_only_where_it_is_alone(warehouse):
    quads = [{"argument": {"start": 0, "end": 1, "text": "a"}, "hateful": True}]
    crown(warehouse, ("hate", 1), ("quads", 1))
    score(warehouse, "hate", 1, {"1": says(0.1), "2": says(0.6, True)})
    score(warehouse, "quads", 1, dict.fromkeys("123", says(0.9, True, quads=quads, trial=False)))
    assert verdicts(warehouse, "score", "flagged", pl.col("quads").list.len()) == [
        (0.1, False, 1),
        (0.6, True, 1),
        (0.9, True, 1),
    ]
    assert flagged_by_run(warehouse, "run") == 2


def test_rows_count_for_the_content_that_wrote_them(warehouse):
    crown(warehouse, ("a", 1))
    score(warehouse, "a", 1, {"1": says(0.1), "2": says(0.1)})
    score(warehouse, "a", 2, {"3": says(0.2)})
    fill_in_digests(warehouse, lambda _, number, __: {1: "old", 2: UNKNOWN}[number])
    assert verdicts(warehouse, "score") == [(0.1,), (0.1,), (None,)]
    crown(warehouse, ("a", 1, "new"))
    score(warehouse, "a", 1, {"1": says(0.3, model_digest="new")})
    crown(warehouse, ("a", 2, "newer"))
    assert verdicts(warehouse, "score") == [(0.3,), (0.1,), (None,)]


def test_a_review_wins_covers_copies_and_lapses_with_an_edit(warehouse, tmp_path, monkeypatch):
    deliver(warehouse, tmp_path / "b.csv", "id,text\n4,a\n5,a\n")
    crown(warehouse, ("a", 1))
    flag = says(0.9, True, kind="insult", groups=["Region"])
    score(warehouse, "a", 1, dict.fromkeys("145", flag) | {"2": says(0.1)})
    saved_view = verdicts_sql(warehouse)
    review_post(warehouse, "5", None, {"verdict": "hateful", "reviewer": "an"})
    review_post(warehouse, "1", None, {"verdict": "harmless", "reviewer": "bo"})
    review_post(warehouse, "2", None, {"verdict": "hateful", "kind": "threat", "groups": "sexism"})
    columns = "flagged", "model_flagged", "review", "reviewer", "kind", "groups"
    expected = [
        (False, True, "harmless", "bo", None, None),
        (True, False, "hateful", "unknown", "threat", ["Sexism"]),
        (None, None, None, None, None, None),
        (False, True, "harmless", "bo", None, None),
        (True, True, "hateful", "an", "insult", ["Region"]),
    ]
    assert verdicts(warehouse, *columns) == expected
    assert duckdb.connect().sql(f"{saved_view} SELECT count(review) FROM verdicts").fetchall() == [(4,)]

    crown(warehouse, ("a", 2))
    score(warehouse, "a", 2, dict.fromkeys("145", flag))
    assert verdicts(warehouse, *columns) == expected
    crown(warehouse, ("a", 1))
    monkeypatch.setattr(compaction, "SPARE_FILES", 1)
    with warehouse.lock():
        assert compaction.compact(warehouse)["reviews"]
    assert verdicts(warehouse, *columns) == expected

    deliver(warehouse, tmp_path / "a.csv", "id,text\n1,edited\n")
    assert verdicts(warehouse, "review") == [(None,), ("hateful",), (None,), ("harmless",), ("hateful",)]


MODELS, VERSIONS = st.sampled_from("abc"), st.sampled_from([(1, "x"), (1, "y"), (2, "z")])
OUTPUTS = st.fixed_dictionaries(
    {
        "status": st.just("ok"),
        "score": st.sampled_from([0.2, 0.5, 0.8]),
        "flagged": st.booleans(),
        "spans": st.sampled_from([None, [], [SPAN]]),
        "quads": st.sampled_from([None, []]),
        "kind": st.sampled_from([None, "insult"]),
        "groups": st.sampled_from([None, ["Region"]]),
        "trial": st.sampled_from([False, False, None, True]),
    }
).flatmap(lambda row: st.sampled_from([row, row | {"flagged": True, "rests_on": ["x"]}]))
USES = st.fixed_dictionaries({"reclaimed": st.booleans(), "harmless_slurs": st.sampled_from([["x"], ["y"], None])})
REVIEW = st.fixed_dictionaries(
    {
        "hateful": st.booleans(),
        "kind": st.sampled_from([None, "threat"]),
        "words": st.sampled_from([[], [{"start": 0, "end": 1}]]),
        "groups": st.sampled_from([[], ["Sexism"]]),
        "reviewer": st.sampled_from([None, "an", "bo"]),
    }
)


@settings(max_examples=12)
@given(
    st.lists(st.dictionaries(MODELS, VERSIONS, min_size=2), min_size=1, max_size=3),
    st.dictionaries(st.tuples(st.sampled_from("12"), MODELS, VERSIONS), OUTPUTS | st.just(UNSUPPORTED), min_size=10),
    st.dictionaries(st.tuples(st.sampled_from("1245"), st.integers(0, 1)), REVIEW, min_size=1, max_size=4),
    st.fixed_dictionaries({"1": USES, "2": USES}),
)
def test_polars_sql_and_the_report_agree(warehouse, tmp_path, history, rows, reviews, uses):
    if not (copies := tmp_path / "copies.csv").exists():
        deliver(warehouse, copies, "id,text\n4,a\n5,a\n")
    with warehouse.lock():
        for spec in (SCORES, CHAMPIONS, REVIEWS):
            for file in warehouse.files(spec):
                file.unlink()
        posts = {post["post_id"]: post for post in warehouse.scan(POSTS).collect().to_dicts()}
        for champions in history:
            versions = [(model, *version) for model, version in champions.items()]
            record_champions(warehouse, [*versions, ("reclaim", 1)], "run")
        table = [
            posts[post]
            | {"model": model, "model_version": number, "model_digest": digest, "scored_at": datetime.now(UTC)}
            | row
            for (post, model, (number, digest)), row in rows.items()
        ]
        warehouse.append(SCORES, SCORES.from_rows(table))
        table = [posts[post] | review | {"reviewed_at": time} for (post, time), review in reviews.items()]
        warehouse.append(REVIEWS, REVIEWS.from_rows(table))
    score(warehouse, "reclaim", 1, uses)
    columns, recent = ["status", "score", "flagged", "model_flagged", "kind", "review"], Recent(warehouse)
    has_reason = pl.col("lifted").is_not_null()
    full = {row for row in verdicts(warehouse, KEY, *columns, has_reason) if row[1] != "pending"}
    assert set(recent.verdicts.select("key", *columns, "lifted").rows()) == full
    assert set(recent.in_full(recent.verdicts).select("key", *columns, has_reason).rows()) == full
