import csv
import gzip
import json
from datetime import UTC, datetime

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.stored import deliver as deliver_to
from support.stored import stored
from uncloak.warehouse.crawl.inbox import input_files
from uncloak.warehouse.crawl.ingest import Counts
from uncloak.warehouse.crawl.parse import ReadOptions, parse_posts
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.files.encoding import MAX_LINE
from uncloak.warehouse.records import MAX_TEXT
from uncloak.warehouse.tables.crawl import REJECTS

ID = "1790000000000000001"
CLEAN = [(ID, 'xin chào, "bạn"'), ("007", "dòng một\ndòng hai")]


@pytest.fixture
def deliver(warehouse, tmp_path):
    return lambda content, name="posts.csv", **options: deliver_to(warehouse, tmp_path / name, content, **options)


def delimited(separator=",", header="id{0}text", end="\n"):
    return (
        f'{header.format(separator)}{end}{ID}{separator}"xin chào, ""bạn"""{end}007{separator}"dòng một\ndòng hai"{end}'
    )


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", delimited()),
        ("a.CSV", "\ufeff" + delimited(";", end="\r\n")),
        ("a.tsv", delimited("\t", " ID {0}Text")),
        ("a.csv", "Export of Monday,\n\n" + delimited(end="\n,\n\n")),
        ("a.csv", "sep=;\n" + delimited(";", "comment_id{0}content") + "comment_id;content\n"),
        ("a.csv.gz", gzip.compress(delimited().encode(), mtime=0)),
        (
            "a.jsonl",
            f'{{"id": {ID}, "text": {json.dumps(CLEAN[0][1])}}}\n\n{{"ID": "007", "text": {json.dumps(CLEAN[1][1])}}}',
        ),
        ("a.json", json.dumps([{"id": post_id, "text": text} for post_id, text in CLEAN], indent=1)),
    ],
    ids=range(8),
)
def test_files_as_people_save_them(deliver, warehouse, name, content):
    assert deliver(content, name) == Counts(2, 2, 0, 0)
    assert stored(warehouse, "post_id", "text") == CLEAN


def test_parquet_with_integer_ids_and_timestamps(deliver, warehouse, tmp_path):
    time = datetime(2026, 3, 1, 8, tzinfo=UTC)
    pl.DataFrame({"id": [int(ID)], "text": ["a"], "created_at": [time]}).write_parquet(tmp_path / "a[1].parquet")
    deliver(None, "a[1].parquet")
    assert stored(warehouse, "post_id", "created_at") == [(ID, time)]


@given(st.lists(st.text(st.characters(codec="utf-8")), max_size=8), st.sampled_from(",;\t|"))
def test_any_text_survives_csv_and_jsonl(tmp_path, texts, separator):
    with (tmp_path / "a.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=separator).writerows([("id", "text"), *enumerate(texts)])
    lines = (json.dumps({"text": text}, ensure_ascii=False) + "\n" for text in texts)
    (tmp_path / "a.jsonl").write_text("".join(lines), "utf-8")
    for name in ("a.csv", "a.jsonl"):
        assert [
            post["text"] for post in parse_posts(tmp_path / name, ReadOptions(), UTC, lambda text, tag: "xx")
        ] == texts


@given(st.binary(max_size=80) | st.text('text,id"\n\r{}[]:;\\ud80', max_size=60).map(str.encode))
def test_any_bytes_give_rows_or_a_message(tmp_path, junk):
    for name, start in (
        ("a.csv", b""),
        ("a.csv", b"id,text\n"),
        ("a.jsonl", b'{"text":""}\n'),
        ("a.json", b"["),
        ("a.parquet", b""),
        ("a.xlsx", b"PK"),
        ("a.csv.gz", gzip.compress(b"id,text")[:10]),
    ):
        (tmp_path / name).write_bytes(start + junk)
        try:
            assert len(list(parse_posts(tmp_path / name, ReadOptions(), UTC, lambda text, tag: "xx"))) <= len(junk) + 1
        except UncloakError as error:
            assert name in str(error)


def test_every_row_is_a_post_a_duplicate_or_a_reject(deliver, warehouse):
    lines = ['{"id": 1, "text": "a"}', '{"id": 1, "text": "a"}', '{"id": 2, "text"', '{"id": 3}', '{"text": "\\ud800"}']
    lines += [
        json.dumps({"text": "x" * (MAX_TEXT + 1)}),
        '{"id": "1.79E+18", "text": "b"}',
        "[]",
        '{"id": 4, "text": null}',
    ]
    assert deliver("\n".join(lines), "a.jsonl") == Counts(9, 2, 1, 6)
    assert deliver("\n".join(lines), "a.jsonl") == Counts(9, 0, 3, 6)
    reasons = dict(stored(warehouse, "line", "reason", spec=REJECTS))
    assert len(stored(warehouse, "line", spec=REJECTS)) == 6
    for line, word in {3: "JSON", 4: "no text", 5: "Unicode", 6: "limit", 7: "rounded", 8: "object"}.items():
        assert word in reasons[line]


def test_an_unquoted_separator_is_rejected_with_its_line(deliver, warehouse):
    assert deliver('title\nid,text\n1,"a\nb"\n2,c,d\n') == Counts(2, 1, 0, 1)
    assert stored(warehouse, "line", "raw", spec=REJECTS) == [(5, "2,c,d")]


@pytest.mark.parametrize(
    "bad",
    [b'2,"open', b'2,"quoted" and more', b"2,ch\xe1o", pytest.param(b'2,"' + b"x" * MAX_LINE + b'"', id="long")],
)
def test_a_bad_line_costs_only_itself(deliver, warehouse, bad):
    content = "id,text\n1,xin chào\n".encode() + bad + '\n3,các bạn\n4,"một\nhai"\n5,e\n'.encode()
    assert deliver(content) == Counts(5, 4, 0, 1)
    assert stored(warehouse, "text") == [("xin chào",), ("các bạn",), ("một\nhai",), ("e",)]
    assert stored(warehouse, "line", spec=REJECTS) == [(3,)]


def test_an_overlong_json_line_is_a_reject(deliver):
    lines = [json.dumps({"text": "a", "other": "x" * size}) for size in (1, 2 * MAX_LINE, 2)]
    assert deliver("\n".join(lines), "a.jsonl") == Counts(3, 1, 1, 1)


def test_the_encoding_shows_only_far_down(deliver, warehouse):
    deliver(("id,text\n" + "1,plain words\n" * 9000 + "2,今天天气很好\n").encode("gb18030"))
    assert stored(warehouse, "text")[-1] == ("今天天气很好",)


def test_folders_and_globs(tmp_path):
    for name in ("a.csv", "day/b.csv", "day/c.jsonl", "day/_d.csv", "day/e.csv.part", "f[1].csv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    for given_path, names in {"day": "bc", "*.csv": "af", "**/*.csv": "abf", "d*/*": "bc", "f[1].csv": "f"}.items():
        assert sorted(file.name[0] for file in input_files([tmp_path / given_path])) == list(names)
    with pytest.raises(UncloakError, match="No file matches"):
        input_files([tmp_path / "*.tsv"])


def test_an_edit_and_its_undoing_are_revisions(deliver, warehouse):
    for text in ("first", "second", "second", "first"):
        deliver(f"id,text\n1,{text}\n")
    assert stored(warehouse, "revision", "text") == [(1, "first"), (2, "second"), (3, "first")]


def test_source_language_and_id(deliver, warehouse):
    deliver("id,text,source,lang\n1,a,x,vi-VN\n1,a,,Chinese\n,b,,und\n", source="given")
    deliver("id,正文\n1\t,a\n", lang="ZH")
    rows = stored(warehouse, "source", "lang", "lang_detected", "post_id")
    assert [row[:3] for row in rows] == [
        ("x", "vi", False),
        ("given", "zh", False),
        ("given", "xx", True),
        ("weibo", "zh", False),
    ]
    assert [len(row[3]) for row in rows] == [1, 1, 32, 1]


@pytest.mark.parametrize(
    ("spellings", "expected"),
    [
        (["2026-03-01T15:00:00+07:00"], (3, 1)),
        (["1772352000"], (3, 1)),
        (["1772352000000"], (3, 1)),
        (["2026年3月1日 08:00"], (3, 1)),
        (["2026/3/1 8:00"], (3, 1)),
        (["Sun Mar 01 08:00:00 +0000 2026"], (3, 1)),
        (["01/03/2026 08:00", "25/03/2026"], (3, 1)),
        (["01/03/2026 08:00", "03/25/2026"], (1, 3)),
        (["01/03/2026 08:00"], None),
        (["March 1"], None),
        (["2 days ago"], None),
    ],
)
def test_times(deliver, warehouse, spellings, expected):
    deliver("text,created_at\n" + "".join(f"post {time},{time}\n" for time in spellings))
    time = expected and datetime(2026, *expected, 8, tzinfo=UTC)
    assert stored(warehouse, "created_at", "created_at_raw")[0] == (time, spellings[0])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,says\n1,a\n", "no text column. Found: id, says"),
        ("id,type,says\n1,text,a\n2,image,b\n", "no text column. Found: id, type, says"),
        ("text,Text\na,b\n", "two columns"),
        ("id,text\n1,今天的天氣很好，我們去公園走走\n".encode("big5"), "Save it as UTF-8"),
        ("id,text\n1,không có chi đâu\n".encode("cp1258"), "Save it as UTF-8"),
        pytest.param('id,text\n1,"open\n' + "2,swallowed\n" * 400_000, "line 2: .* never closed", id="quote"),
    ],
)
def test_an_unreadable_file_stores_nothing(deliver, warehouse, content, message):
    with pytest.raises(UncloakError, match=message):
        deliver(content)
    assert not warehouse.root.exists()


def test_named_columns(deliver, warehouse):
    deliver("Key,Post Body\n9,a\n", text_column="post body", id_column="KEY")
    assert stored(warehouse, "post_id", "text") == [("9", "a")]
