"""Review sheets, out and back."""

import csv
import unicodedata
import zipfile
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.moderator import fill, read_sheet
from support.stored import deliver, score, stored
from uncloak.warehouse.current import current_verdicts, record_champions
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.inputs.examples import text_key
from uncloak.warehouse.review.daily_posts import DailyPosts
from uncloak.warehouse.review.export_sheet import Quotas, export_sheet
from uncloak.warehouse.review.import_sheet import _places, import_sheet, review_post
from uncloak.warehouse.review.random_sample import held_out_keys, random_sample
from uncloak.warehouse.review.reviews import reviewed_examples
from uncloak.warehouse.tables.review import REVIEW_SHEETS, REVIEWS, TERM_DECISIONS

LONG_ID = "1790000000000000001"
TEXTS = {
    LONG_ID: unicodedata.normalize("NFD", "Thằng Nguyên ĐỒ NGU, cút đi"),
    "formula": '=HYPERLINK("http://example.invalid","x")',
    "script": "<script>alert(1)</script>",
    "copy": "<script>alert(1)</script>",
    "own": "đúng là trẻ trâu",
    **{f"n{number}": f"bài số {number}" for number in range(40)},
}
SCORES = {LONG_ID: 0.99, "formula": 0.9, "script": 0.6, "copy": 0.6, "own": 0.3} | {f"n{n}": n / 100 for n in range(40)}


@pytest.fixture(autouse=True)
def scored(warehouse, tmp_path):
    deliver(
        warehouse,
        tmp_path / "crawl.csv",
        pl.DataFrame({"id": TEXTS.keys(), "text": TEXTS.values()}).write_csv(),
        lang="vi",
    )
    rows = {key: {"score": value, "flagged": value >= 0.5} for key, value in SCORES.items()}
    rows["own"]["lexicon_hits"] = [{"start": 8, "end": 16, "text": "trẻ trâu", "term": "trẻ trâu"}]
    score(warehouse, "vi-spans", 1, rows)
    score(
        warehouse,
        "reclaim",
        1,
        {"formula": {"score": 0.95, "reclaimed": True}, "n0": {"score": 1.0, "reclaimed": True}},
    )
    with warehouse.lock():
        record_champions(warehouse, [("vi-spans", 1), ("reclaim", 1)], "run")


@pytest.fixture
def export(warehouse, tmp_path):
    def export(name="sheet.csv", quotas=(10, 2, 0)):
        export_sheet(warehouse, tmp_path / name, Quotas(*quotas))
        return tmp_path / name

    return export


def test_the_queue_is_ranked_and_the_teams_own_terms_count(export, warehouse):
    rows = read_sheet(export())
    assert [(row["why"], float(row["score"]), row["note"]) for row in rows] == [
        ("flagged", 0.99, ""),
        ("flagged", 0.9, "probably not derogatory"),
        ("flagged", 0.6, ""),
        ("unsure", 0.39, ""),
        ("unsure", 0.38, ""),
    ]
    decision = {"decided_at": 0, "lang": "vi", "term": "trẻ trâu", "accepted": True, "categories": []}
    with warehouse.lock():
        warehouse.append(TERM_DECISIONS, TERM_DECISIONS.from_rows([decision]))
    assert [float(row["score"]) for row in read_sheet(export("again.csv", (10, 0, 0)))] == [0.99, 0.9, 0.3, 0.6]
    with pytest.raises(UncloakError, match="exists"):
        export()


def test_a_lifted_flag_is_listed_with_its_reason_and_not_as_unsure(export, warehouse, tmp_path):
    deliver(warehouse, tmp_path / "more.csv", "id,text\nours,tụi bê đê mình\n", lang="vi")
    score(warehouse, "vi-spans", 1, {"ours": {"score": 0.8, "flagged": True, "rests_on": ["bê đê"]}})
    score(warehouse, "reclaim", 1, {"ours": {"score": 0.99, "reclaimed": True, "harmless_slurs": ["bê đê"]}})
    rows = read_sheet(export())[3:]
    assert [(row["why"], row["post_id"]) for row in rows] == [("lifted", "ours"), ("unsure", "n39"), ("unsure", "n38")]
    assert rows[0]["note"].endswith("bê đê")


def test_formulas_and_markup_stay_text(export):
    assert [row["text"] for row in read_sheet(export("sheet.xlsx"))[1:3]] == [TEXTS["formula"], TEXTS["script"]]
    with export().open(encoding="utf-8-sig", newline="") as file:
        assert not [cell for row in csv.reader(file) for cell in row if cell.startswith("=")]


@pytest.mark.parametrize("name", ["sheet.csv", "sheet.xlsx"])
def test_verdicts_become_examples_and_a_later_one_wins(export, warehouse, name):
    sheet = export(name)
    attack = {"verdict": " Hateful", "words": "cút, đồ ngu", "target": "thằng nguyên", "groups": "OTHERS"}
    mangled = {"post_id": "1.79E+18", "text": "???"}
    fill(sheet, {0: attack | mangled, 1: {"verdict": "FALSE"}, 2: {"verdict": "1"}, 3: {"verdict": "?"}})
    assert vars(import_sheet(warehouse, sheet)) == {
        "stored": 3,
        "unchanged": 0,
        "blank": 2,
        "gone": 0,
        "without_words": 1,
    }
    assert import_sheet(warehouse, sheet).stored == 0
    assert LONG_ID in dict(stored(warehouse, "post_id", "hateful", spec=REVIEWS))

    def learned(kind):
        return {example.text: example.gold for example in reviewed_examples(warehouse, "vi", kind)}

    assert [gold.score for gold in learned("labels").values()] == [1, 0, 1]
    assert learned("spans").keys() == learned("quads").keys() == {TEXTS[LONG_ID], TEXTS["formula"]}
    assert [unicodedata.normalize("NFC", span.text) for span in learned("spans")[TEXTS[LONG_ID]].spans] == [
        "ĐỒ NGU",
        "cút",
    ]
    assert {(quad.target.start, quad.groups) for quad in learned("quads")[TEXTS[LONG_ID]].quads} == {(0, ("others",))}
    assert not reviewed_examples(warehouse, "zh", "labels")

    fill(sheet, {2: {"verdict": "harmless"}})
    assert import_sheet(warehouse, sheet).stored == 1
    assert learned("spans")[TEXTS["script"]].spans == ()
    assert {row["why"] for row in read_sheet(export("next.csv"))} == {"unsure"}


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"verdict": "maybe"}, "verdict is 'maybe'"),
        ({"words": "alert"}, "verdict is ''"),
        ({"verdict": "hateful", "words": "absent"}, "'absent' does not occur"),
        ({"verdict": "harmless", "words": "alert"}, "must be empty"),
        ({"verdict": "hateful", "groups": "Cyclists"}, "groups must be among"),
        ({"verdict": "hateful", "kind": "rude"}, "kind must be one of"),
        ({"verdict": "hateful", "ref": ""}, "ref is ''"),
    ],
)
def test_one_bad_row_stops_the_import(export, warehouse, cells, message):
    fill(sheet := export(), {0: {"verdict": "hateful"}, 2: cells})
    with pytest.raises(UncloakError, match=f"line 4: .*{message}"):
        import_sheet(warehouse, sheet)
    assert not stored(warehouse, "post_id", spec=REVIEWS)


def reviewed(warehouse):
    rows = current_verdicts(warehouse).drop_nulls("review").select("source", "post_id", "review", "reviewer")
    return set(rows.collect().rows())


def test_a_plain_file_of_ids_and_verdicts(export, warehouse, tmp_path):
    deliver(warehouse, tmp_path / "x.csv", "source,id,text\nx,own,other words\n")
    (file := tmp_path / "verdicts.csv").write_text(f"id,verdict,reviewer\n{LONG_ID},0,\nscript,no,bo\nown,1,\nnew,1,\n")
    with pytest.raises(UncloakError, match="line 4: the id is stored under default and x"):
        import_sheet(warehouse, file)
    with pytest.raises(UncloakError, match=r"No post in .* is known"):
        import_sheet(warehouse, file, source="y")
    assert not reviewed(warehouse)
    found = import_sheet(warehouse, file, "an", "default")
    assert (found.stored, found.gone) == (3, 1)
    assert reviewed(warehouse) == {
        ("default", LONG_ID, "harmless", "an"),
        ("default", "script", "harmless", "bo"),
        ("default", "copy", "harmless", "bo"),
        ("default", "own", "hateful", "an"),
    }
    assert [row["post_id"] for row in read_sheet(export(quotas=(10, 0, 0)))] == ["formula"]
    file.write_text("id,verdict\n1.79E+18,1\n")
    with pytest.raises(UncloakError, match="line 2: the id was rounded"):
        import_sheet(warehouse, file)


def test_a_review_of_an_older_release_overrules_once_it_is_imported_again(export, warehouse):
    fill(sheet := export(), {0: {"verdict": "harmless"}})
    post = current_verdicts(warehouse).filter(post_id=LONG_ID).collect().row(0, named=True)
    with warehouse.lock():
        old = post | {"hateful": False, "words": [], "groups": [], "reviewed_at": 0}
        warehouse.append(REVIEWS, REVIEWS.from_rows([old]))
    assert not reviewed(warehouse)
    assert read_sheet(export("next.csv"))[0]["post_id"] == "formula"
    import_sheet(warehouse, sheet, "an")
    assert reviewed(warehouse) == {("default", LONG_ID, "harmless", "an")}


def test_one_command_corrects_one_post(uncloak, warehouse, monkeypatch):
    monkeypatch.setenv("LOGNAME", "an")
    assert "Cannot review absent: it is not stored" in uncloak("review", "set", "absent", "harmless", fails=True)
    assert "verdict is 'maybe'" in uncloak("review", "set", "own", "maybe", fails=True)
    uncloak("review", "set", "own", "hateful", "--words", "trẻ trâu")
    assert reviewed(warehouse) == {("default", "own", "hateful", "an")}


def test_the_sheet_has_the_parent_the_address_and_a_drop_down(export, warehouse, tmp_path):
    crawl = "id,text,parent,url\nreply,cút,own,https://example.org/1\norphan,biến,absent,file:///a\n"
    deliver(warehouse, tmp_path / "replies.csv", crawl, lang="vi")
    score(
        warehouse,
        "vi-spans",
        1,
        {"reply": {"score": 0.999, "flagged": True}, "orphan": {"score": 0.995, "flagged": True}},
    )
    rows = read_sheet(sheet := export("sheet.xlsx"))
    assert [(row["parent_text"], row["url"]) for row in rows[:2]] == [
        (TEXTS["own"], "https://example.org/1"),
        ("", "file:///a"),
    ]
    with zipfile.ZipFile(sheet) as book:
        xml = book.read("xl/worksheets/sheet1.xml").decode()
    assert f'sqref="E2:E{len(rows) + 1}"><formula1>"hateful,harmless,?"' in xml
    assert list(rows[0])[4] == "verdict"
    assert xml.count("<hyperlink ") == 1


def test_random_rows_hide_the_models_opinion(export, warehouse):
    review_post(warehouse, "script", None, {"verdict": "harmless"})
    rows = read_sheet(export("sheet.xlsx", (10, 10, 100)))
    assert {row["post_id"] for row in rows} == TEXTS.keys() - {"script", "copy"}
    assert {row["why"] for row in rows} == {"random"}
    assert {name for row in rows for name in row if row[name]} == {"ref", "why", "text", "lang", "source", "post_id"}


def test_only_a_finished_random_sample_feeds_calibration(export, warehouse):
    sheet = export(quotas=(10, 20, 15))
    rows = read_sheet(sheet)
    with pytest.raises(UncloakError, match="No random sample of posts in zh"):
        random_sample(warehouse, ["zh"], set())
    fill(sheet, {0: {"verdict": "hateful"}, len(rows) - 1: {"verdict": "harmless"}})
    import_sheet(warehouse, sheet)
    with pytest.raises(UncloakError, match="of 15 random rows have a verdict"):
        random_sample(warehouse, ["vi"], set())
    fill(sheet, {place: {"verdict": "harmless"} for place in range(len(rows))})
    import_sheet(warehouse, sheet)
    assert len(random_sample(warehouse, ["vi"], set())) == 15 < len(rows)
    with pytest.raises(UncloakError, match="was trained on the reviewed samples"):
        random_sample(warehouse, ["vi"], {text_key(text) for text in TEXTS.values()})


def review_all(warehouse, sheet):
    fill(sheet, {place: {"verdict": "hateful"} for place in range(len(read_sheet(sheet)))})
    import_sheet(warehouse, sheet)
    return {why: {row["text"] for row in read_sheet(sheet) if row["why"] == why} for why in ("random", "unsure")}


def trained_on(warehouse):
    return {example.text for example in reviewed_examples(warehouse, "vi", "labels")}


def test_held_out_rows_never_train_and_still_measure_a_retrained_model(export, warehouse, tmp_path, monkeypatch):
    first = review_all(warehouse, export(quotas=(0, 5, 10)))
    assert trained_on(warehouse) == {text.removeprefix("'") for text in first["unsure"]}
    held_out = {example.text for example in random_sample(warehouse, ["vi"], set())}
    copies = pl.DataFrame({"id": "shouted", "text": [min(held_out).upper()]})
    deliver(warehouse, tmp_path / "copy.csv", copies.write_csv(), lang="vi")
    review_post(warehouse, "shouted", None, {"verdict": "harmless"})
    assert len(trained_on(warehouse)) == 5

    monkeypatch.setattr("uncloak.warehouse.review.random_sample.ENOUGH_HATEFUL", 10)
    review_all(warehouse, export("next.csv", (0, 0, 100)))
    drawn = warehouse.scan(REVIEW_SHEETS).filter(pl.col("exported_at") == pl.col("exported_at").max()).collect()
    assert (len(drawn), drawn["held_out"].sum()) == (45, 23)
    learned = set(map(text_key, trained_on(warehouse)))
    sample = {text_key(example.text) for example in random_sample(warehouse, ["vi"], learned)}
    assert learned and sample.isdisjoint(learned)
    assert sample == held_out_keys(warehouse, "vi") >= set(map(text_key, held_out))


def test_the_random_rows_of_an_older_release_are_held_out(export, warehouse):
    review_all(warehouse, export(quotas=(0, 5, 10)))
    (file,) = warehouse.files(REVIEW_SHEETS)
    REVIEW_SHEETS.write(pl.read_parquet(file).with_columns(held_out=None).to_arrow(), file)
    assert len(trained_on(warehouse)) == 5


def test_an_ordinary_day_is_the_median_one_whether_posts_come_nightly_or_at_once(warehouse, tmp_path):
    def night(name, times, scored_at):
        posts = pl.DataFrame({"id": [f"{name}{n}" for n in range(len(times))], "text": "好", "created_at": times})
        deliver(warehouse, tmp_path / f"{name}.csv", posts.write_csv(), lang="zh")
        row = {"score": 0.1, "flagged": False, "scored_at": scored_at, "run_id": name}
        score(warehouse, "vi-spans", 1, dict.fromkeys(posts["id"], row))

    today = datetime.now(UTC)
    assert DailyPosts(warehouse, ["zh"], ZoneInfo("UTC")).texts(5) == []
    night("backfill", [today - timedelta(days=100 + n // 4) for n in range(38)], today - timedelta(days=2))
    daily = DailyPosts(warehouse, ["zh"], ZoneInfo("UTC"))
    assert (daily.per_day, len(daily.texts(100)), len(daily.texts(5))) == (4, 28, 5)
    for ago in (1, 0):
        night(f"ago{ago}-", [today - timedelta(days=50 + n) for n in range(6)], today - timedelta(days=ago))
    assert DailyPosts(warehouse, ["zh"], ZoneInfo("UTC")).per_day == 6


def test_the_models_words_are_taken_back_where_a_letter_is_half_composed(export, warehouse, tmp_path):
    deliver(warehouse, tmp_path / "half.csv", "id,text\nhalf,cái th\u0103\u0300ng này\n", lang="vi")
    marked = {"start": 4, "end": 10, "text": "th\u0103\u0300ng"}
    score(warehouse, "vi-spans", 1, {"half": {"score": 0.999, "flagged": True, "spans": [marked]}})
    fill(sheet := export(), {0: {"verdict": "hateful", "words": read_sheet(sheet)[0]["model_words"]}})
    import_sheet(warehouse, sheet)
    assert stored(warehouse, "words", spec=REVIEWS) == [([{"start": 4, "end": 10}],)]


@given(
    st.lists(st.sampled_from(["ngu", "nguyên", "Đồ", "废物", "a.b", "🐶"]), min_size=1, max_size=6),
    st.sampled_from(["NFC", "NFD"]),
)
def test_words_are_found_where_they_are(words, form):
    text = unicodedata.normalize(form, " ".join(words))
    found = [unicodedata.normalize("NFC", text[at["start"] : at["end"]]) for at in _places(text, words[0].upper())]
    assert found == [words[0]] * words.count(words[0])
