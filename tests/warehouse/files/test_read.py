"""What the readers do with odd and damaged files, and with times."""

import gzip
import json
import os
import tracemalloc
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from uncloak.warehouse.crawl.parse import ReadOptions, parse_posts
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.files.dates import readings
from uncloak.warehouse.files.strict import read_each, yes_or_no


def parsed(path, content=None):
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return parse_posts(path, ReadOptions("vi"), UTC, lambda text, tag: "vi")


def peak_megabytes(rows):
    tracemalloc.start()
    try:
        assert sum(1 for _ in rows)
        return tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()


def test_a_parquet_time_past_the_year_9999_costs_only_the_time(tmp_path):
    times = pa.array([1775093400, 10**12], pa.timestamp("s"))
    pq.write_table(pa.table({"text": ["a", "b"], "created_at": times}), tmp_path / "a.parquet")
    posts = [(post["text"], post["day_first"]) for post in parsed(tmp_path / "a.parquet")]
    assert posts == [("a", 1775093400 * 10**6), ("b", None)]


def test_a_long_key_is_not_repeated_for_each_child(tmp_path):
    row = {"text": "a", "k" * 20_000: dict.fromkeys(map(str, range(5000)), 0)}
    assert peak_megabytes(parsed(tmp_path / "a.jsonl", json.dumps(row) + "\n")) < 20


@pytest.mark.parametrize("name", ["a.parquet", "a.jsonl"])
def test_long_posts_are_not_held_all_at_once(tmp_path, name):
    rows = [{"id": number, "text": "x" * 50_000} for number in range(800)]
    if name == "a.parquet":
        pq.write_table(pa.Table.from_pylist(rows), tmp_path / name)
    else:
        (tmp_path / name).write_text("\n".join(map(json.dumps, rows)))
    assert peak_megabytes(parsed(tmp_path / name)) < 25


def test_one_row_with_two_texts_does_not_refuse_the_others(tmp_path):
    lines = '{"content": "a"}\n{"content": "b", "desc": "c"}\n{"content": "d"}\n'
    assert [post["text"] for post in parsed(tmp_path / "a.jsonl", lines)] == ["a", "b", "d"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "1,secret\n2,b\n"),
        ("a.csv", "secret\nb\n"),
        ("a.csv", "an,secret\nbo,b\n"),
        ("a.json", '{"a secret post": 1}'),
        ("a.jsonl", "secret\n"),
    ],
)
def test_a_refusal_does_not_quote_a_post(tmp_path, name, content):
    with pytest.raises(UncloakError, match=name) as refusal:
        list(parsed(tmp_path / name, content))
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "id,text\n1.79E+18,a\n1.81E+18,b\n"),
        ("a.csv", "id,text\n#NAME?,a\n#REF!,b\n"),
        ("a.csv", "id,text\n1,a,b\n2,a,b,c\n"),
        ("a.jsonl", '{"text": "a"}\n{"text"\n{"text": "bcd\n'),
    ],
)
def test_one_cause_of_rejects_has_one_wording(tmp_path, name, content):
    first, second = (row.reason for row in parsed(tmp_path / name, content) if not isinstance(row, dict))
    assert first == second


@pytest.mark.parametrize("suffix", [".csv", ".json", ".xlsx", ".parquet", ".csv.gz", ".doc"])
def test_a_refused_files_name_can_be_printed_and_stored(tmp_path, suffix):
    with pytest.raises(UncloakError) as refusal:
        list(parsed(tmp_path / os.fsdecode("评论\x1b[2J".encode("gbk") + suffix.encode()), "1,a\n"))
    assert str(refusal.value).isprintable()


def test_zstandard_files(tmp_path):
    packed = pa.compress(b'{"id": 1, "body": "a"}\n' * 3, "zstd", asbytes=True)
    for name in ("dump.zst", "RC_2026.04.zst", "a.ndjson.zst"):
        assert [post["text"] for post in parsed(tmp_path / name, packed)] == ["a"] * 3
    assert len(list(parsed(tmp_path / "a.csv.zst", pa.compress(b"text\na\n", "zstd", asbytes=True)))) == 1
    for damaged in (packed[:-3], gzip.compress(b"text")):
        with pytest.raises(UncloakError, match="Cannot read"):
            list(parsed(tmp_path / "dump.zst", damaged))


@pytest.mark.parametrize("above", ["评论", "Title,April", "Comment,,"])
def test_a_title_that_is_also_a_column_name(tmp_path, above):
    assert [post["text"] for post in parsed(tmp_path / "a.csv", f"{above}\nid,content\n1,a\n")] == ["a"]


JSON_VALUES = st.recursive(
    st.none() | st.integers(0, 2) | st.sampled_from(["", "a b", "[{", "\ud800"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["id", "text", "title", "type", "replies", "retweet", "time", "x"]), inner)
    ),
    max_leaves=12,
)


@given(JSON_VALUES)
def test_any_json_gives_storable_rows_or_a_message(tmp_path, value):
    try:
        rows = list(parsed(tmp_path / "a.json", json.dumps(value)))
    except UncloakError as error:
        assert "a.json" in str(error)
    else:
        pa.Table.from_pylist([row for row in rows if isinstance(row, dict)])


@pytest.mark.parametrize(
    "spelling",
    [
        "23/04/2026 4:05:00 CH",
        "16:05 23/04/2026",
        "16h05 ngày 23/4/2026",
        "23.04.26 16:05",
        "23 tháng 4, 2026 lúc 16:05",
        "23 Th4 2026 4:05 chiều",
        "23 Tháng tư 2026 16:05",
        "Thứ năm, 23/4/2026, 16:05 (GMT+7)",
        "2026/4/23 下午 04:05:00",
        "2026年4月23日 16点05分",
        "2026年4月23日 星期四 下午4:05",
        "April 23, 2026 at 4:05 PM",
        "Thu, 23 Apr 2026 17:05:00 +0800",
        "2026-04-23 09:05:00 UTC",
        "2026/04/23 17:05:00 +0800",
        "202604231605",
        "1776935100000000",
    ],
)
def test_times_as_people_write_them(spelling):
    assert readings(spelling, ZoneInfo("Asia/Ho_Chi_Minh"))[0] == datetime(2026, 4, 23, 9, 5, tzinfo=UTC)


@pytest.mark.parametrize(
    "spelling",
    ["昨天 16:05", "3 giờ trước", "4月23日", "04/23 16:05", "tháng 4 2026", "26-04-23", "Thu Apr 23 16:05:00 CST 2026"],
)
def test_a_relative_or_ambiguous_time_is_null(spelling):
    assert readings(spelling, UTC) == (None, None)


def test_midnight_and_both_orders():
    assert readings("12:10 SA 02/04/2026", UTC) == tuple(
        datetime(2026, *day, 0, 10, tzinfo=UTC) for day in [(4, 2), (2, 4)]
    )


def test_a_filled_in_table_stops_at_its_bad_line(tmp_path):
    (tmp_path / "a.csv").write_text("answer\nCÓ\n否\nmaybe\n", "utf-8")
    assert read_each(tmp_path / "a.csv", ["answer"], lambda row: yes_or_no(row["answer"])) == [True, False, None]
    with pytest.raises(UncloakError, match=r"a\.csv, line 2: invalid literal.*\. Nothing was read\."):
        read_each(tmp_path / "a.csv", ["answer"], lambda row: int(row["answer"]), "Nothing was read.")
