"""The report, from stored rows."""

import re
from datetime import UTC, datetime, timedelta
from html.parser import HTMLParser

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.stored import deliver, score
from uncloak.tasks.report.highlight import segments
from uncloak.tasks.report.render import expected_precision, write_report
from uncloak.warehouse.current import current_verdicts, record_champions
from uncloak.warehouse.review.export_sheet import Quotas, export_sheet
from uncloak.warehouse.scores.recent_verdicts import KEY, Recent
from uncloak.warehouse.scores.report_figures import ReportFigures

YESTERDAY = {"scored_at": datetime.now(UTC) - timedelta(days=1), "run_id": "yesterday"}


@pytest.fixture(autouse=True)
def one_empty_registry(settings, tmp_path_factory, monkeypatch):
    """Creating one takes seconds."""
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path_factory.getbasetemp() / 'empty.db'}")


def crawl(warehouse, path, texts, lang="zh"):
    deliver(
        warehouse, path / "crawl.csv", pl.DataFrame({"id": texts.keys(), "text": texts.values()}).write_csv(), lang=lang
    )


def crown(warehouse, *champions):
    with warehouse.lock():
        record_champions(warehouse, champions, "run")


def said(value, **more):
    return {"score": value, "flagged": value >= 0.5, **more}


def place(text, start, end, **more):
    return {"start": start, "end": end, "text": text[start:end], **more}


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = set(), {}, ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= attributes

    def handle_data(self, text):
        self.text += text


def test_posts_stay_text_and_the_page_loads_nothing(warehouse, settings, tmp_path):
    script, image = "<script>alert(1)</script>{{ 7 * 7 }}", '"><img src=x onerror=alert(1)>'
    crawl(warehouse, tmp_path, {"1": script, image: "=1+1", "3": "我们基佬也要过节"})
    hit = place(script, 0, len(script), term=image, disguise="look_alike", categories=[image])
    slur = place("我们基佬也要过节", 2, 4, term="基佬", categories=["LGBTQ"])
    score(
        warehouse,
        "zh-hate",
        1,
        {"1": said(0.9, lexicon_hits=[hit]), image: said(0.8), "3": said(0.7, lexicon_hits=[slur])},
    )
    score(warehouse, "reclaim", 1, {"3": {"score": 0.99, "reclaimed": True}})
    crown(warehouse, ("zh-hate", 1), ("reclaim", 1))
    page = Page(write_report(settings))
    for text in (script, image, "=1+1", "我们基佬probably reclaimed也要过节"):
        assert text in page.text
    assert "0.99" not in page.text
    assert page.tags.isdisjoint({"script", "img", "link", "a", "iframe"})
    assert not [name for name in page.attributes if re.match("on|src|href", name)]
    assert not re.search(r"url\(|@import", page.text)


def test_kind_groups_and_quoted_parts_show_in_report_and_sheet(warehouse, settings, tmp_path):
    texts = {"own": "河南人滚", "answer": "别这样//@甲:河南人滚", "repost": "//@乙:都是废物"}
    crawl(warehouse, tmp_path, texts)
    quoted = {key: [place(text, len(text) - 4, len(text), score=0.9, flagged=True)] for key, text in texts.items()}
    rows = {
        "own": said(0.8, kind="group_attack", groups=["Region"]),
        "answer": said(0.1, quoted=quoted["answer"]),
        "repost": {"status": "empty", "quoted": quoted["repost"]},
    }
    score(warehouse, "zh-hate", 1, rows)
    worst, _, quoting = Page(write_report(settings)).text.partition("Worst posts")[2].partition("Quoted abuse")
    assert [word in worst for word in ("group attack", "Region", "别这样")] == [True, True, False]
    assert texts["answer"] in quoting
    assert texts["repost"] in quoting
    assert ReportFigures(warehouse, settings.zone).languages()[0]["flagged"] == 1

    export_sheet(warehouse, sheet := tmp_path / "sheet.csv", Quotas(9, 9, 0))
    cells = pl.read_csv(sheet).select("post_id", "why", "model_kind", "model_groups", "flagged_quotes").fill_null("")
    assert sorted(cells.rows()) == [
        ("answer", "quoted", "", "", "河南人滚"),
        ("own", "flagged", "group_attack", "Region", ""),
        ("repost", "quoted", "", "", "都是废物"),
    ]


def test_an_empty_home_has_a_report(settings):
    assert "No new post has a score" in Page(write_report(settings)).text


def test_the_figures_are_of_the_new_posts_and_their_champions(warehouse, settings, tmp_path):
    text = "河男人都是骗子"
    crawl(warehouse, tmp_path, {"old": "旧帖", "a": text, "b": text, "calm": "天气好", "edited": "滚", "none": "hi"})
    crown(warehouse, ("zh-hate", 1), ("zh-quads", 1))
    score(warehouse, "zh-hate", 1, {"old": said(0.2, **YESTERDAY)})
    score(warehouse, "zh-hate", 1, {"a": said(0.1), "calm": said(0.9), "edited": said(0.99)})
    crawl(warehouse, tmp_path, {"edited": "你好"})
    crown(warehouse, ("zh-hate", 2), ("zh-quads", 1))
    hits = [place(text, 0, 2, term="河南", disguise="homophone", categories=["Region"])]
    quads = [{"target": place(text, 0, 3), "argument": place(text, 3, 7), "groups": ["Region"], "hateful": True}]
    rows = {key: said(0.6, lexicon_hits=hits) for key in "ab"} | {"none": {"status": "unsupported_language"}}
    score(warehouse, "zh-hate", 2, rows | {"old": said(0.95), "calm": said(0.1), "edited": said(0.1)})
    score(warehouse, "zh-quads", 1, {key: said(0.8, quads=quads, lexicon_hits=hits, trial=False) for key in "ab"})
    score(warehouse, "experiment", 1, {"calm": said(1.0)})

    columns = ["key", "score", "flagged"]
    documented = current_verdicts(warehouse).with_columns(KEY).select(columns).sort("key").collect()
    assert Recent(warehouse).verdicts.select(columns).sort("key").equals(documented)

    figures = ReportFigures(warehouse, settings.zone)
    assert figures.languages() == [
        {"lang": "zh", "posts": 4, "flagged": 2, "rate": 0.5, "rate_before": 1, "drift": None}
    ]
    assert figures.unscored == 1
    assert [(row["text"], row["copies"], row["model"]) for row in figures.worst()] == [(text, 2, "zh-hate")]
    assert figures.groups() == [{"group": "Region", "posts": 2}]
    assert figures.disguises() == [
        {"disguise": "homophone", "posts": 2, "examples": [{"lang": "zh", "text": "河男", "term": "河南"}]}
    ]
    assert figures.change("zh-hate", 2) == {"old": 1, "posts": 3, "added": 2, "dropped": 1}
    assert figures.change("zh-quads", 1) is None


@pytest.mark.parametrize(("moved", "word"), [(0, "steady"), (0.3, "shifted")])
def test_drift_and_rejects_are_shown(warehouse, settings, tmp_path, moved, word):
    crawl(warehouse, tmp_path, {str(number): f"帖{number}" for number in range(400)} | {"1.79E+18": "x"})
    crown(warehouse, ("zh-hate", 1))
    score(warehouse, "zh-hate", 1, {str(n): said(n / 800, **YESTERDAY) for n in range(0, 400, 2)})
    score(warehouse, "zh-hate", 1, {str(n): said(n / 800 + moved) for n in range(1, 400, 2)})
    text = Page(write_report(settings)).text
    assert word in text
    assert "crawl.csv, from line 402" in text


@given(st.text(min_size=1, max_size=30), st.data())
def test_overlapping_marks_cover_their_own_characters(text, data):
    places = st.lists(
        st.tuples(*[st.integers(0, len(text))] * 2).map(lambda ends: place(text, *sorted(ends))), max_size=3
    )
    spans, hits = data.draw(places), data.draw(places)
    cut = segments({"text": text, "spans": spans, "lexicon_hits": hits, "quads": None, "quoted": None})
    assert "".join(segment.text for segment in cut) == text
    marks = [segment.marks for segment in cut for _ in segment.text]
    for mark, given_places in (("offence", spans), ("hit", hits)):
        covered = {at for each in given_places for at in range(each["start"], each["end"])}
        assert {at for at, found in enumerate(marks) if mark in found} == covered


def test_a_long_post_is_shown_around_its_first_mark():
    text = "a" * 5000 + "ngu" + "b" * 5000
    cut = segments(
        {"text": text, "spans": [place(text, 5000, 5003)], "lexicon_hits": None, "quads": None, "quoted": None}
    )
    assert [segment.text[:3] for segment in cut] == ["…", "aaa", "ngu", "bbb", "…"]


def test_expected_precision_follows_from_validation_figures():
    # 100 hateful posts with 80 flagged, and 300 harmless ones with 30.
    figures = {"precision": 100 * 80 / 110, "recall": 80, "accuracy": 100 * 350 / 400}
    expected = expected_precision({f"validation_post_{name}": value for name, value in figures.items()})
    assert expected == pytest.approx({0.01: 0.008 / (0.008 + 0.099), 0.05: 0.04 / (0.04 + 0.095)})
