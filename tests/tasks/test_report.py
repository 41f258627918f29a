"""The report, from stored rows."""

import re
from datetime import UTC, datetime, timedelta
from html.parser import HTMLParser
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from support.releases import unpack
from support.stored import day_of_posts, deliver, no_grace, score  # noqa: F401
from uncloak.tasks.forget import forget
from uncloak.tasks.report.highlight import segments
from uncloak.tasks.report.render import expected_precision, write_report
from uncloak.warehouse.crawl.tombstones import remove_rows
from uncloak.warehouse.current import current_verdicts, record_champions
from uncloak.warehouse.review.export_sheet import Quotas, export_sheet
from uncloak.warehouse.review.import_sheet import review_post
from uncloak.warehouse.scores.recent_verdicts import KEY, Recent
from uncloak.warehouse.scores.report_figures import ReportFigures
from uncloak.warehouse.scores.report_posts import ReportPosts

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


def marked(text, spans, hits=None):
    spans = [{"score": None} | span for span in spans]
    return {"text": text, "spans": spans, "lexicon_hits": hits, "quads": None, "quoted": None, "review_words": None}


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.links, self.text = set(), {}, [], ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= attributes
        self.links += [value for name, value in attributes if name == "href"]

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
    for text in (script, image, "=1+1", "我们基佬probably not derogatory也要过节"):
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
    assert [word in worst for word in ("Attacks on groups", "Region", "别这样")] == [True, True, False]
    assert texts["answer"] in quoting
    assert texts["repost"] in quoting
    assert ReportFigures(ReportPosts(warehouse, settings.zone)).languages()[0]["flagged"] == 1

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

    figures = ReportFigures(ReportPosts(warehouse, settings.zone))
    assert figures.languages() == [
        {"lang": "zh", "posts": 4, "flagged": 2, "rate": 0.5, "rate_before": 1, "drift": None, "earlier": 1}
    ]
    assert figures.unscored() == [{"status": "unsupported_language", "lang": "zh", "posts": 1}]
    assert [(row["text"], row["copies"], row["model"]) for row in dict(figures.worst())[None]] == [(text, 2, "zh-hate")]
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
    cut = segments(marked(text, spans, hits))
    assert "".join(segment.text for segment in cut) == text
    marks = [segment.marks for segment in cut for _ in segment.text]
    for mark, given_places in (("offence", spans), ("hit", hits)):
        covered = {at for each in given_places for at in range(each["start"], each["end"])}
        assert {at for at, found in enumerate(marks) if mark in found} == covered


def test_a_long_post_is_shown_around_its_worst_marks():
    text = "".join(f"{word:.<1000}" for word in ("mild1", "mild2", "mild3", "mild4", "worst"))
    spans = [place(text, start, start + 5, score=0.5 + start / 10_000) for start in range(0, 5000, 1000)]
    shown = [segment.text for segment in segments(marked(text, spans)) if segment.text.strip(".")]
    assert shown == ["…", "mild3", "…", "mild4", "…", "worst", "…"]


@given(st.lists(st.integers(0, 495), min_size=1, max_size=3))
def test_excerpts_that_overlap_repeat_nothing(starts):
    text = "".join(map(chr, range(0x4E00, 0x4E00 + 500)))
    cut = segments(marked(text, [place(text, start, start + 5) for start in starts]))
    shown = "".join(segment.text for segment in cut)
    assert all(part in text for part in shown.split("…"))
    assert all(shown.count(text[start : start + 5]) == 1 for start in starts)


def test_the_worst_posts_come_by_kind_with_reason_time_and_link(warehouse, settings, tmp_path):
    rows = """id,text,created_at,url
swears,我操,,javascript:alert(1)
insults,你是废物,,//example.org/2
attacks,河南人滚,,data:text/html;a
threatens,弄死你,2026-03-01T08:30:00Z,"https://example.org/?a=1&b=2"
cleared,废物利用,,https://example.org/5
missed,你个蛙呆,,
"""
    deliver(warehouse, tmp_path / "crawl.csv", rows, lang="zh")
    verdicts = {
        "swears": said(0.99, kind="swearing"),
        "insults": said(0.9, kind="insult", spans=[place("你是废物", 2, 4, score=0.9)]),
        "attacks": said(0.8, kind="group_attack"),
        "threatens": said(0.6, kind="threat"),
        "cleared": said(0.99, kind="threat", groups=["Racism"]),
        "missed": said(0.1),
    }
    score(warehouse, "zh-hate", 1, verdicts)
    review_post(warehouse, "cleared", None, {"verdict": "harmless"})
    cells = {"verdict": "hateful", "kind": "insult", "words": "蛙呆", "groups": "Sexism", "reviewer": "an"}
    review_post(warehouse, "missed", None, cells)
    page = Page(write_report(settings))
    order = "Threats 弄死你 2026-03-01.08:30 Attacks 河南人滚 "
    order += "Insults 你个蛙呆 hateful.by.an 蛙呆 你是废物 废物 Swearing 我操"
    assert re.search(order.replace(" ", ".*"), page.text, re.DOTALL)
    assert "废物利用" not in page.text
    assert page.links == ["https://example.org/?a=1&b=2"]
    assert ReportFigures(ReportPosts(warehouse, settings.zone)).groups() == [{"group": "Sexism", "posts": 1}]


def test_a_review_is_in_the_report_at_once(warehouse, settings, tmp_path, uncloak):
    crawl(warehouse, tmp_path, {"1": "废物利用"})
    score(warehouse, "zh-hate", 1, {"1": said(0.9)})
    assert "废物利用" in Page(write_report(settings)).text
    uncloak("review", "set", "1", "harmless")
    assert "废物利用" not in Page(settings.home.reports / "latest.html").text


def test_threads_and_accounts_are_ranked_with_allowance_for_small_counts(warehouse, settings, tmp_path):
    counts = {"tiny": (2, 2), "pile-on": (15, 25), "large": (20, 200), "single": (1, 1)}
    posts = [(f"{name}{n}", name, n < flags) for name, (flags, size) in counts.items() for n in range(size)]
    rows = "".join(f"{post},帖{post},{name},by-{name}\n" for post, name, _ in posts)
    deliver(warehouse, tmp_path / "a.csv", f"id,text,thread,author\n{rows}", lang="zh")
    surest = {"pile-on": 0.9}  # So the other accounts are named in the ranking alone.
    score(warehouse, "zh-hate", 1, {post: said(flag * surest.get(name, 0.6)) for post, name, flag in posts})
    ranked = ReportFigures(ReportPosts(warehouse, settings.zone)).ranking("thread")
    assert [(row["thread"], row["flags"], row["posts"]) for row in ranked] == [
        ("pile-on", 15, 25),
        ("tiny", 2, 2),
        ("large", 20, 200),
    ]

    assert Page(report := write_report(settings)).text.count("by-tiny") == 1
    forget([], settings, [(None, "by-single")])
    assert report.exists()
    with warehouse.lock():
        remove_rows(warehouse, pl.DataFrame({"source": "default", "post_id": ["tiny0", "tiny1"]}))  # They expired.
    forget([], settings, [(None, "by-tiny")])
    assert not report.exists()


def test_a_thread_of_near_misses_ranks_above_one_with_as_many_flags(warehouse, settings, tmp_path):
    threads = {"calm": 0.01, "hostile": 0.4, "cleared": 0.45}
    rows = "".join(f"{name}{n},帖{name}{n},{name}\n" for name in threads for n in range(6))
    deliver(warehouse, tmp_path / "a.csv", f"id,text,thread\n{rows}", lang="zh")
    scores = {f"{name}{n}": said(rest if n > 1 else 0.9) for name, rest in threads.items() for n in range(6)}
    score(warehouse, "zh-hate", 1, scores)
    review_post(warehouse, "cleared5", None, {"verdict": "harmless"})
    ranked = ReportFigures(ReportPosts(warehouse, settings.zone)).ranking("thread")
    assert [row["thread"] for row in ranked] == ["hostile", "cleared", "calm"]


def test_a_lifted_flag_is_counted_apart_and_adds_nothing_to_its_thread(warehouse, settings):
    *_, lifted = day_of_posts(warehouse, 0, {("forum", "t"): (3, 3)}, rests_on=["基佬"])
    score(warehouse, "reclaim", 1, {lifted: {"score": 0.9, "reclaimed": True, "harmless_slurs": ["基佬"]}})
    crown(warehouse, ("zh-hate", 1), ("reclaim", 1))
    assert "Flagged; 1 more lifted2" in Page(write_report(settings)).text
    (thread,) = ReportFigures(ReportPosts(warehouse, settings.zone)).ranking("thread")
    assert thread["abuse"] == pytest.approx(0.6)


def test_each_source_has_its_trend_with_an_interval(warehouse, settings):
    day_of_posts(warehouse, 1, {("forum", ""): (10, 100)})
    day_of_posts(warehouse, 0, {("forum", "a"): (10, 10), ("forum", "b"): (0, 90), ("news", ""): (0, 20)})
    figures = ReportFigures(ReportPosts(warehouse, settings.zone))
    (apart, clustered), (none, news) = (figures.trend(source)[0] for source in ("forum", "news"))
    wilson = binomtest(10, 100).proportion_ci(method="wilson")
    assert (apart["low"], apart["high"]) == pytest.approx(tuple(wilson), abs=1e-4)
    assert clustered["rate"] == 0.1 and clustered["high"] > 0.4  # Its ten flags are one thread's.
    assert (none["posts"], news["low"], news["high"]) == pytest.approx((0, 0, 0.1611), abs=1e-4)
    page = Page(write_report(settings))
    assert re.search(r"forum\s+10 of 100 new posts flagged \(10.0%\); 10.0% before.*news\s+0 of 20", page.text, re.S)
    assert "100 posts, 10.0% flagged (5.5% to 17.4%)" in page.text


def test_a_report_of_one_day_or_source(warehouse, settings, uncloak):
    for days_ago, flags in ((45, 1), (44, 2), (43, 3), (0, 4)):
        day_of_posts(warehouse, days_ago, {("../a b", "t"): (flags, 10), ("news", "u"): (5, 20)})
    latest = write_report(settings).read_bytes()
    day = f"{datetime.now(UTC) - timedelta(44):%Y-%m-%d}"

    def report(*options):
        path = Path(uncloak("report", *options).strip())
        assert path.parent == settings.home.reports
        return Page(path).text

    assert "Posts scored30\n  Flagged7" in report("--date", day)
    of_both = report("--date", day, "--source", "../a b")
    assert "Posts scored10\n  Flagged2" in of_both and "3 of 20" in of_both and "news" not in of_both
    assert "Posts scored20\n  Flagged5" in report("--source", "news")
    assert (settings.home.reports / "latest.html").read_bytes() == latest
    assert "Choose from: ../a b, news" in uncloak("report", "--source", "new", fails=True)
    for empty in ("0001-01-01", "2020-01-01", "9999-12-31"):
        assert f"No post was new on {empty}" in uncloak("report", "--date", empty, fails=True)


def test_the_report_accounts_for_what_it_leaves_out(warehouse, settings, tmp_path):
    rows = "id,text,created_at\nold,旧帖,2020-01-01\nlate,新帖,\nnone,hi,\n1.79E+18,a,\n"
    deliver(warehouse, tmp_path / "a.csv", rows, lang="zh")
    deliver(warehouse, tmp_path / "b.csv", "id,text\nnew,帖\n1.78E+18,a\n1.77E+18,a\n", lang="zh")
    crown(warehouse, ("vi-spans", 1), ("zh-hate", 1))
    score(warehouse, "vi-spans", 1, {"late": {"status": "unsupported_language"} | YESTERDAY})
    scores = dict.fromkeys(("old", "late", "new"), said(0.1)) | {"none": {"status": "unsupported_language"}}
    score(warehouse, "zh-hate", 1, scores)
    text = Page(write_report(settings)).text
    assert "viewBox" not in (settings.home.reports / "latest.html").read_text("utf-8")  # It shrinks labels on a phone.
    assert "Posts scored3" in text
    assert "no history yet" in text
    assert "Not drawn: 1 of the new posts" in text
    assert "No model reads their language" in text
    assert text.count("the id was rounded") == 1
    assert "b.csv, from line 3, of 2 files" in text


def test_a_few_validation_posts_give_no_expected_precision(settings, monkeypatch):
    unpack("0.3.1", settings.home.root)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "")
    text = Page(write_report(settings)).text
    assert re.search(r"Expected precision: unknown\. It was validated on only \d+ posts", text)
    assert "of posts are hateful" not in text


def test_expected_precision_follows_from_validation_figures():
    # 100 hateful posts with 80 flagged, and 300 harmless ones with 30.
    figures = {"precision": 100 * 80 / 110, "recall": 80, "accuracy": 100 * 350 / 400}
    expected = expected_precision({f"validation_post_{name}": value for name, value in figures.items()})
    assert expected == pytest.approx({0.01: 0.008 / (0.008 + 0.099), 0.05: 0.04 / (0.04 + 0.095)})
