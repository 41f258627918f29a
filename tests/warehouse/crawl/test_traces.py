import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from uncloak.warehouse.crawl.traces import Traces, is_distinctive


def as_csv(row):
    csv.writer(line := io.StringIO()).writerow(row.values())
    return line.getvalue()


@given(st.text("ab长鹿đế😀 ,:\"'\n\t\\\x01\u200b<", min_size=6, max_size=120).filter(is_distinctive))
def test_a_text_is_found_however_a_file_spells_it(text):
    traces, row = Traces.of([], [text]), {"id": "1", "text": text, "lang": "zh"}
    for spell in (json.dumps, lambda it: json.dumps(it, ensure_ascii=False), repr, ascii, as_csv):
        assert traces.are_in(spell(row))


@pytest.mark.parametrize(
    ("row", "is_found"),
    [
        ('{"id": 1790000000000000001, "text": "edited', True),
        ('{"id": 17900000000000000012, "text": "a longer id', False),
        ("7,đm,x,x", True),
        ("7,another post,x", False),
        ("8,đm,x,x", False),
        ("9,.,x,x", False),
        ("9,well good morning to you,x", False),
    ],
)
def test_only_whole_values_count_and_short_ones_only_together(row, is_found):
    assert Traces.of(["1790000000000000001", "7"], ["đm", ".", "good morning"]).are_in(row) == is_found
