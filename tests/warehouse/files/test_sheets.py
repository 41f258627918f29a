import csv
import zipfile
from datetime import UTC, date, datetime

import polars as pl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.files.read import read_rows
from uncloak.warehouse.files.write_sheet import MAX_CELL, unguarded, write_sheet

TRAPS = ["=1+1", "+1", "-1", "@A1", " =A1", "\t=A1", "{=A1}", "'=A1", "a;=A1", "1790000000000000001", "007"]
TRAPS += ["https://example.com", "<r><t>a</t></r>", "<script>alert(1)</script>", "a\r\nb_x000D_"]


def read_back(path):
    cells = [row.values["text"] for row in read_rows(path, ["text"])]
    return list(map(unguarded, cells)) if path.suffix == ".csv" else cells


@given(st.lists(st.text(st.characters(exclude_categories=["Cs", "Cn"]), min_size=1), max_size=5))
@example(TRAPS)
def test_any_text_comes_back(tmp_path, texts):
    rows = pl.DataFrame({"text": texts}, {"text": pl.String}).with_row_index()
    for name in ("a.xlsx", "a.csv"):
        write_sheet(rows, tmp_path / name)
        assert read_back(tmp_path / name) == texts


def test_no_cell_is_a_formula_a_link_or_a_number(tmp_path):
    for name in ("a.xlsx", "a.csv"):
        write_sheet(pl.DataFrame({"text": TRAPS}), tmp_path / name)
    xml = zipfile.ZipFile(tmp_path / "a.xlsx").read("xl/worksheets/sheet1.xml").decode()
    assert xml.count("<c ") == xml.count(' t="s"') == len(TRAPS) + 1
    assert "<f" not in xml
    assert "hyperlink" not in xml
    for separator in ",;":
        with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
            cells = [cell for row in csv.reader(file, delimiter=separator) for cell in row]
        assert not [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@")) or cell.isdigit()]


def test_a_long_post_is_cut_to_what_a_cell_holds(tmp_path):
    write_sheet(pl.DataFrame({"text": ["😀" * MAX_CELL]}), tmp_path / "a.xlsx")
    assert read_back(tmp_path / "a.xlsx") == ["😀" * (MAX_CELL // 2 - 1) + "…"]


def test_other_types(tmp_path):
    row = {"text": "a", "score": 0.5, "flagged": True, "label": None, "groups": ["x", "y"]}
    write_sheet(pl.DataFrame([row | {"at": datetime(2026, 3, 1, tzinfo=UTC)}]), tmp_path / "a.xlsx")
    [row] = read_rows(tmp_path / "a.xlsx", ["text"])
    assert list(row.values.values()) == ["a", "0.5", "true", "", "x, y", "2026-03-01 00:00:00+00:00"]
    with pytest.raises(UncloakError, match="xlsx or"):
        write_sheet(pl.DataFrame(), tmp_path / "a.txt")


def test_an_id_that_looks_like_a_number_or_a_date_stays_text_in_a_csv_file(tmp_path):
    ids = ["12E3", "1.10", "1,000", "1-2", "2026-03-01"]
    write_sheet(pl.DataFrame({"id": [*ids, "4417"], "day": date(2026, 3, 1)}), path := tmp_path / "ids.csv")
    written = pl.read_csv(path, infer_schema=False)
    assert written["id"].to_list() == [*(f"{each}\t" for each in ids), "4417"]
    assert list(map(unguarded, written["id"])) == [*ids, "4417"] and set(written["day"]) == {"2026-03-01"}
