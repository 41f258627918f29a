"""An export in each form that it reaches us in. The posts are model-written."""

import csv
import gzip
import io
import json
from datetime import UTC, datetime

import polars as pl
import pytest
import xlsxwriter

from support.stored import deliver, no_grace, score, stored  # noqa: F401
from uncloak.warehouse.crawl.ingest import Counts
from uncloak.warehouse.crawl.parse import ReadOptions, parse_posts
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.home import Home
from uncloak.warehouse.storage.store import Warehouse
from uncloak.warehouse.tables.crawl import REJECTS
from uncloak.warehouse.tables.scores import SCORES

POSTS = [
    (1790000000000000001, '今天天气很好, 我们去"公园"走走; 好吗'),
    (1790000000000000002, "=hôm nay trời đẹp\nđi chơi không 😀"),
]
TIME, SECONDS, BIO = datetime(2026, 3, 1, 8, tzinfo=UTC), 1772352000, "thích mèo"
# The id column, the text column, the others, and the source that they give away. test_profiles.py has every tool.
SHAPES = {
    "MediaCrawler": ("comment_id", "content", {"aweme_id": 7, "create_time": SECONDS}, "douyin"),
    "weibo-crawler": ("id", "正文", {"日期": "2026-03-01", "完整日期": "2026-03-01 16:00:00"}, "weibo"),
    "snscrape": ("id", "rawContent", {"date": str(TIME), "content": "c", "user": {"rawDescription": BIO}}, "twitter"),
    "unknown": ("Reply ID", "commentBody", {"postId": 7, "createdAt": 1000 * SECONDS}, "default"),
}


def grid(rows):
    flat = pl.json_normalize(rows).cast(pl.String)
    return [flat.columns, *flat.rows()]


def delimited(lines, encoding, separator=",", above=""):
    csv.writer(text := io.StringIO(), delimiter=separator).writerows(lines)
    return (above + text.getvalue()).encode(encoding)


def workbook(*sheets):
    with xlsxwriter.Workbook(content := io.BytesIO(), {"strings_to_formulas": False, "in_memory": True}) as book:
        for lines in sheets:
            sheet = book.add_worksheet()
            for place, cells in enumerate(lines):
                sheet.write_row(place, 0, cells)
    return content.getvalue()


def forms(rows):
    header, *body = lines = grid(rows)
    pl.DataFrame(rows).write_parquet(parquet := io.BytesIO())
    return [
        ("csv", delimited(lines, "utf-8-sig")),
        ("csv", delimited([header, *([f"{cells[0]}\t", *cells[1:]] for cells in body)], "utf-8")),
        ("csv", delimited(lines[:2], "utf-8-sig") + delimited([header, *body[1:]], "utf-8-sig")),
        ("csv", delimited(lines, "gb18030")),
        ("csv", delimited([["三月的评论"], [], *lines], "gb18030", ";")),
        ("csv", delimited(lines, "utf-8-sig", ";", "sep=;\r\n")),
        ("tsv", delimited(lines, "utf-8", "\t")),
        ("txt", delimited(lines, "utf-16", "\t")),
        ("csv", delimited(lines, "utf-16-be", ",", "\ufeff")),
        ("xlsx", workbook(lines)),
        ("xlsx", workbook([["Notes"]], [["三月的评论"], [], *lines[:2]], [header, *body[1:]], [])),
        ("jsonl", "\n".join(json.dumps(row, ensure_ascii=False) for row in rows).encode()),
        ("json", json.dumps(rows, ensure_ascii=False, indent=1).encode("utf-8-sig")),
        ("json", json.dumps({"data": {"comments": rows, "cursor": 2}, "error": {}}, indent=1).encode()),
        ("jsonl", "\n".join(json.dumps({"data": {"comments": [row]}}) for row in rows).encode()),
        ("parquet", parquet.getvalue()),
    ]


@pytest.mark.parametrize("shape", SHAPES)
def test_every_form_of_an_export_gives_the_same_posts(tmp_path, shape):
    id_column, text_column, others, source = SHAPES[shape]
    rows = [{id_column: post_id, text_column: text, **others} for post_id, text in POSTS]
    bio = BIO if source == "twitter" else None
    expected = [(source, str(post_id), text, SECONDS * 10**6, bio) for post_id, text in POSTS]
    for suffix, content in forms(rows):
        for name, packed in ((f"a.{suffix}", content), (f"a.{suffix}.gz", gzip.compress(content))):
            (tmp_path / name).write_bytes(packed)
            posts = parse_posts(tmp_path / name, ReadOptions(), UTC, lambda text, tag: "xx")
            assert [(p["source"], p["post_id"], p["text"], p["day_first"], p["bio"]) for p in posts] == expected, name


def test_the_rows_add_up_in_every_form(tmp_path):
    rows = [{"id": str(post_id), "text": text} for post_id, text in [*POSTS, POSTS[0], ("1.79E+18", "rounded")]]
    for number, (suffix, content) in enumerate(dict(forms(rows)).items()):
        assert deliver(Warehouse(Home(tmp_path / str(number))), tmp_path / f"a.{suffix}", content) == Counts(4, 2, 1, 1)


@pytest.mark.parametrize(
    ("ids", "kept"),
    [
        ([12, "1790000000000000000", 1790000000000000001], ["12", "1790000000000000000"]),
        ([4900000000000010, 4900000000000020, "#NAME?"], []),
        ([4900000000000010, 4900000000000011], ["4900000000000010", "4900000000000011"]),
    ],
)
def test_ids_that_excel_spoiled_are_rejected(warehouse, tmp_path, ids, kept):
    counts = deliver(warehouse, tmp_path / "a.xlsx", workbook([["id", "text"], *([each, "a"] for each in ids)]))
    assert [post_id for (post_id,) in stored(warehouse, "post_id")] == kept
    assert counts.rejects == len(ids) - len(kept)


def test_a_stray_cell_in_the_far_corner_is_named(warehouse, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column("A1", ["text", "a"])
        sheet.write("XFD1048576", "x")
    with pytest.raises(UncloakError, match="reaches to XFD1048576"):
        deliver(warehouse, tmp_path / "a.xlsx")


def test_a_json_array_longer_than_one_read(tmp_path):
    texts = [f"[{number}]," * 3000 for number in range(200)]
    (tmp_path / "a.json").write_text(json.dumps([{"text": text} for text in texts]))
    assert [
        post["text"] for post in parse_posts(tmp_path / "a.json", ReadOptions("vi"), UTC, lambda text, tag: "xx")
    ] == texts


@pytest.mark.parametrize("columns", [("text",), ("id", "text", "created_at")])
def test_nothing_cut_off_outlives_the_finished_file(tmp_path, columns):
    texts = ["今天的天气很好，我们去公园", "một\n2,hai\nba", "giờ đi chơi"]
    rows = [
        {"id": f"1{number}", "text": text, "created_at": "2026-03-01 08:00:00"} for number, text in enumerate(texts)
    ]
    rows = [{name: row[name] for name in columns} for row in rows]
    files = dict(reversed(forms(rows))) | {"csv.gz": gzip.compress(delimited(grid(rows), "utf-8"))}
    del files["tsv"]
    for suffix, content in files.items():
        whole, warehouse, path = (
            Warehouse(Home(tmp_path / "whole")),
            Warehouse(Home(tmp_path / suffix)),
            tmp_path / f"a.{suffix}",
        )
        deliver(whole, path, content)
        for size in range(len(content) // 3, len(content), len(content) // 4):
            try:
                deliver(warehouse, path, content[:size])
            except UncloakError as error:
                assert path.name in str(error)
            score(warehouse, "a", size, {post_id: {} for (post_id,) in stored(warehouse, "post_id")})
        deliver(warehouse, path, content)
        kept = ("post_id", "revision", "text", "created_at")
        assert sorted(stored(warehouse, *kept)) == sorted(stored(whole, *kept))
        assert set(stored(warehouse, "input_hash", spec=SCORES)) <= set(stored(whole, "input_hash"))
        assert not stored(warehouse, "raw", spec=REJECTS)


def test_a_replaced_file_takes_nothing_back(warehouse, tmp_path):
    for content in ("text\nmonday", "text\ntuesday\nand more"):
        deliver(warehouse, tmp_path / "a.csv", content)
    assert stored(warehouse, "text") == [("monday",), ("tuesday",), ("and more",)]
