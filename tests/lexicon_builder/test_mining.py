"""From a scored crawl to proposals, and from a sheet to decisions."""

import json
import random
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.llm_server import LlmServer, completion, error
from support.moderator import read_sheet
from support.terms import filled
from uncloak.features.lang.zh.shapes import NO_SHAPES
from uncloak.features.text.normalize import term_of
from uncloak.lexicon_builder.build.revise import difference, revised
from uncloak.lexicon_builder.mining import sample as crawl
from uncloak.lexicon_builder.mining.ngrams import units
from uncloak.lexicon_builder.mining.term_sheets import export_sheet, import_sheet
from uncloak.tasks.prepare.lexicon import rejected_terms
from uncloak.tasks.versions.revise_lexicon import propose_terms
from uncloak.warehouse.current import record_champions
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.fingerprint import fingerprint
from uncloak.warehouse.licences import OWN
from uncloak.warehouse.records import Entry
from uncloak.warehouse.review.import_sheet import review_post
from uncloak.warehouse.review.term_proposals import accepted_terms, pending_proposals
from uncloak.warehouse.tables.crawl import POSTS
from uncloak.warehouse.tables.review import PROPOSALS, TERM_DECISIONS
from uncloak.warehouse.tables.scores import SCORES

NOW = datetime(2026, 6, 30, tzinfo=UTC)
WORDS = {
    "zh": "今天 天气 我们 学校 电影 朋友 工作 晚饭 喜欢 觉得 城市 音乐 周末 老师 手机 问题".split(),  # noqa: SIM905
    "vi": "hôm nay trời đẹp tôi đi học ăn cơm bạn nhà xem phim vui quá rồi".split(),  # noqa: SIM905
}


def posts_with(term, count, score, days_ago=0, lang="zh", **fields):
    choose = random.Random(f"{term}{score}{days_ago}").choices
    for _ in range(count):
        words = [*choose(WORDS[lang], k=3), term, *choose(WORDS[lang], k=3)]
        text = (" " if lang == "vi" else "").join(words)
        yield {"text": text, "score": score, "lang": lang, "created_at": NOW - timedelta(days_ago)} | fields


def store(warehouse, *groups):
    """As a nightly would have left them."""
    same = {"source": "s", "revision": 1, "lang_detected": False, "file": "f", "ingested_at": NOW, "run_id": "r"}
    same |= {"model": "m", "model_version": 1, "status": "ok", "scored_at": NOW, "lexicon_hits": []}
    rows = [
        same | post | {"post_id": str(number), "flagged": post["score"] > 0.5}
        | dict.fromkeys(("input_hash", "content_hash"), fingerprint(post["text"]))
        for number, post in enumerate(post for group in groups for post in group)
    ]  # fmt: skip
    with warehouse.lock():
        record_champions(warehouse, [("m", 1)], "r")
        for spec in (POSTS, SCORES):
            warehouse.append(spec, spec.from_rows(rows))


def mined(warehouse, lang="zh", lexicon=()):
    return {row["term"]: row for row in crawl.mine_crawl(warehouse, lang, lexicon, NO_SHAPES).to_dicts()}


def listed(term, form="phrase", lang="zh", source="toxicn", categories=("Region",)):
    return Entry(term, form, lang, source, OWN, categories)


@given(st.text("ab đ.*@/傻猫，１😀\u0301\u200b\n", max_size=30))
def test_a_run_of_units_is_a_stretch_of_the_post(text):
    runs = "".join(unit or "\0" for unit in units(text)).split("\0")
    assert all(run in term_of(text) for run in runs)


@pytest.mark.parametrize(("lang", "slang", "harmless"), [("zh", "蛙呆", "猫饼"), ("vi", "ếch lác", "mèo mướp")])
def test_slang_comes_first_and_what_goes_with_harmless_posts_not_at_all(warehouse, lang, slang, harmless):
    store(
        warehouse,
        posts_with(slang, 11, 0.9, lang=lang),
        posts_with(slang, 1, 0.2, lang=lang),
        posts_with(harmless, 60, 0.1, lang=lang),
        posts_with(" @someone https://example.org/x ", 10, 0.9, lang=lang),
        [{"text": "spam spam", "score": 0.99, "lang": lang}] * 50,
    )
    found = mined(warehouse, lang)
    assert next(iter(found)) == slang and not {harmless, "someone", "example", "spam"} & set(found)
    assert (found[slang]["posts"], found[slang]["flagged_posts"], found[slang]["growth"]) == (12, 11, None)
    assert found[slang]["examples"][-1] == {"source": "s", "post_id": "11"}
    for form in ("phrase", "allowed"):
        assert not any(term in slang for term in mined(warehouse, lang, [listed(slang, form)]))
    assert crawl.mine_crawl(warehouse, "it", (), None) is None


@pytest.mark.parametrize(("rising", "steady"), [("蛙呆", "鳖憨"), ("鳖憨", "蛙呆")])
def test_a_rising_term_comes_before_a_steady_one(warehouse, rising, steady):
    background = [posts_with("", 100, 0.1, days) for days in (0, 30)]
    store(warehouse, posts_with(rising, 20, 0.9), *(posts_with(steady, 10, 0.9, days) for days in (0, 30)), *background)
    found = mined(warehouse)
    assert list(found)[:2] == [rising, steady]
    assert found[rising]["growth"] > 10 > 2 > found[steady]["growth"] and found[steady]["recent_posts"] == 10


@pytest.mark.parametrize(
    ("lang", "slang", "fillers"),
    [
        ("zh", "蛙呆", ["2333", "29岁", "哈哈哈", "蛙呆的", "啊啊", "鳖"]),
        ("vi", "ếch lác", ["50k", "hahaha", "kkk", "ếch lác ạ", "nhé", "😂"]),
    ],
)
def test_numbers_particles_and_laughter_are_not_proposed(warehouse, lang, slang, fillers):
    hateful = (posts_with(f"，{term}，", 8, 0.9, lang=lang) for term in (slang, *fillers))
    store(warehouse, *hateful, posts_with("", 60, 0.1, lang=lang))
    assert set(mined(warehouse, lang)) & {slang, *fillers} == {slang}


@pytest.mark.parametrize(("marked", "other"), [("蛙呆", "鳖憨"), ("鳖憨", "蛙呆")])
def test_words_that_the_model_marks_come_first(warehouse, marked, other):
    spans = [{"start": 6, "end": 8, "text": marked}]
    store(warehouse, posts_with(marked, 10, 0.9, spans=spans), posts_with(other, 10, 0.9), posts_with("", 60, 0.1))
    assert list(mined(warehouse))[:2] == [marked, other]


def test_a_phrase_around_a_listed_term_is_not_proposed(warehouse):
    store(warehouse, posts_with("，臭蛙呆，", 10, 0.9), posts_with("，蛙呆，", 10, 0.9), posts_with("", 60, 0.1))
    assert "臭蛙呆" in mined(warehouse) and "臭蛙呆" not in mined(warehouse, lexicon=[listed("蛙呆")])


def test_reviews_bring_slang_that_the_model_misses(warehouse):
    store(warehouse, posts_with("蛙呆", 4, 0.05), posts_with("", 20, 0.1), posts_with("鳖憨", 4, 0.9))
    assert "蛙呆" not in mined(warehouse)
    for post in range(4):
        review_post(warehouse, str(post), None, {"verdict": "hateful", "reviewer": "an"})
    assert mined(warehouse)["蛙呆"]["flagged_posts"] == 4


def test_the_sheet_counts_the_copies_and_disguises_that_a_term_would_catch(warehouse, tmp_path):
    copies = [{"text": "你这蛙呆", "score": 0.2, "lang": "zh"}] * 5
    store(warehouse, posts_with("蛙呆", 12, 0.9), copies, posts_with("蛙-呆", 2, 0.1), posts_with("", 60, 0.1))
    proposals = crawl.mine_crawl(warehouse, "zh", [], NO_SHAPES).with_columns(mined_at=NOW)
    with warehouse.lock():
        warehouse.append(PROPOSALS, proposals.to_arrow())
    export_sheet(warehouse, sheet := tmp_path / "terms.csv")
    (row,) = (row for row in read_sheet(sheet, "term") if row["term"] == "蛙呆")
    assert (row["would_catch"], row["not_flagged_yet"]) == ("19", "7")


def test_variants_name_their_term(warehouse):
    seen = {"start": 6, "end": 9, "text": "蛙-呆", "term": "蛙呆", "categories": ["Region"], "disguise": "symbols"}
    groups = posts_with("蛙-呆", 5, 0.9, lexicon_hits=[seen]), posts_with("洼呆", 9, 0.9), posts_with("", 50, 0.1)
    store(warehouse, *groups)
    found = mined(warehouse, lexicon=[listed("蛙呆")])
    assert [(found[term]["variant_of"], found[term]["categories"]) for term in ("蛙-呆", "洼呆")] == [
        ("蛙呆", ["Region"])
    ] * 2


def test_a_large_crawl_is_sampled_without_losing_its_rare_flagged_posts(warehouse, monkeypatch):
    monkeypatch.setattr(crawl, "STRATUM_CHARACTERS", 1400)
    store(warehouse, posts_with("蛙呆", 6, 0.9), posts_with("猫饼", 2000, 0.1))
    sample = crawl.sample_crawl(warehouse, "zh")
    assert (len(sample), round(sample["weight"].sum())) == (106, 2006)
    assert mined(warehouse)["蛙呆"]["posts"] == 6


@pytest.fixture
def proposed(warehouse, settings):
    formula = [{"text": "=1+1 鳖憨", "score": 0.99, "lang": "zh"}]
    store(warehouse, posts_with("蛙呆", 12, 0.9), posts_with("鳖憨", 9, 0.9), formula, posts_with("", 60, 0.1))
    propose_terms.fn("zh", [], False, settings)


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_only_accepted_terms_enter_and_decided_ones_do_not_return(proposed, warehouse, settings, tmp_path, suffix):
    assert accepted_terms(warehouse, "zh") == []
    accept = {"decision": " Accept", "categories": "region; lgbtq", "definition": "-an insult"}
    sheet = filled(warehouse, tmp_path / f"terms{suffix}", 蛙呆=accept, 鳖憨={"decision": "NO"})
    for _ in range(2):
        import_sheet(warehouse, sheet)
    assert len(warehouse.scan(TERM_DECISIONS).collect()) == 2
    assert accepted_terms(warehouse, "zh") == [
        Entry("蛙呆", "phrase", "zh", OWN, OWN, ("LGBTQ", "Region"), "-an insult")
    ]
    assert not {"蛙呆", "鳖憨"} & {*pending_proposals(warehouse)["term"], *mined(warehouse)}
    with pytest.raises(UncloakError, match="exists"):
        export_sheet(warehouse, sheet)
    (later := tmp_path / "later.csv").write_text("Term;Lang;Decision\n蛙呆;ZH;reject\n")
    import_sheet(warehouse, later)
    assert accepted_terms(warehouse, "zh") == []


def test_always_flag_is_given_kept_and_taken_back(warehouse, tmp_path):
    def decide(decision, lexicon):
        (sheet := tmp_path / "terms.csv").write_text(f"term,lang,decision\n蛙呆,zh,{decision}\n")
        import_sheet(warehouse, sheet)
        return revised(lexicon, "zh", accepted_terms(warehouse, "zh"), rejected_terms(warehouse, "zh"))

    old = [listed("蛙呆"), listed("鳖憨", "always_flag")]  # The second is another home's decision.
    always = decide("Always-flag", old)
    assert always == [*old, Entry("蛙呆", "always_flag", "zh", OWN, OWN)] == decide("always flag", always)
    assert decide("accept", always) == old
    assert decide("reject", always) == old[1:]


def test_examples_are_read_from_the_posts_that_are_still_there(proposed, warehouse, tmp_path):
    export_sheet(warehouse, tmp_path / "before.csv")
    assert '"\'=1+1 鳖憨"' in (tmp_path / "before.csv").read_text()
    (file,) = warehouse.files(POSTS)
    POSTS.write(pl.read_parquet(file).filter(pl.col("text") != "=1+1 鳖憨").to_arrow(), file)
    export_sheet(warehouse, tmp_path / "after.csv")
    assert "1+1" not in (tmp_path / "after.csv").read_text()


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("b,zh,maybe,", "line 3: the decision is 'maybe'"),
        ("b,zh,yes,Ageism", "line 3: the category 'ageism'"),
        ("b,,yes,", "line 3: lang is ''"),
        (",zh,yes,", "line 3: the term is empty"),
        ("A,zh,no,", "line 3: 'a' was decided otherwise"),
        ("a,zh,否,", "line 3: 'a' was decided otherwise"),
    ],
)
def test_a_sheet_with_a_fault_changes_nothing(warehouse, tmp_path, row, message):
    (sheet := tmp_path / "terms.csv").write_text(f"term,lang,decision,categories\na,zh,yes,\n{row}\n")
    with pytest.raises(UncloakError, match=message):
        import_sheet(warehouse, sheet)
    assert accepted_terms(warehouse, "zh") == []


def test_the_llm_s_definitions_stay_marked_until_rewritten(proposed, warehouse, settings, tmp_path, monkeypatch):
    with LlmServer(lambda data: error(402)) as server:
        monkeypatch.setenv("UNCLOAK_LLM_URL", server.url)
        with pytest.raises(UncloakError, match="402"):
            propose_terms.fn("zh", [], True, settings)
        server.answer = lambda data: completion(json.dumps({"category": "Region", "definition": "An insult."}))
        propose_terms.fn("zh", [], True, settings)
    assert all(data["term"] in excerpt for data in server.asked for excerpt in data["excerpts"])
    assert set(pending_proposals(warehouse)["labelled_by"]) == {"deepseek-flash"} and not accepted_terms(
        warehouse, "zh"
    )
    decided = {"蛙呆": {"decision": "yes"}, "鳖憨": {"decision": "yes", "definition": "Ours."}}
    import_sheet(warehouse, filled(warehouse, tmp_path / "terms.csv", **decided))
    assert [(e.categories, e.definition) for e in accepted_terms(warehouse, "zh")] == [
        (("Region",), "An insult. (model-labelled)"),
        (("Region",), "Ours."),
    ]


def test_a_revision_leaves_english_terms_and_the_matcher_s_notes_alone():
    kept = [listed("damn", lang="en"), listed("heck", lang="en", source=OWN), listed("洼呆", "everyday")]
    old = [*kept, listed("甲", source=OWN), listed("乙", source=OWN)]
    accepted = [listed(term, source=OWN, categories=("Sexism",)) for term in ("damn", "甲", "丙")]
    new = revised(old, "zh", accepted, rejected={"heck", "乙", "洼呆"})
    assert new == [*kept, *accepted[1:]] == revised(new, "zh", accepted, {"乙"})
    found = difference(old, [entry for entry in new if entry.form != "everyday"])
    assert (found.added, found.removed, found.changed) == ([accepted[2]], [old[4]], [(old[3], accepted[1])])
