"""Labelled files as labelling tools export them. All posts here are model-written."""

import csv
import json
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from uncloak.warehouse.datasets.offsets import OffsetError, Offsets, place
from uncloak.warehouse.datasets.own_file import read_labelled
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.records import Span

RUDE, KIND = "im đi thằng khùng này", "cảm ơn nhiều nhé"
REGION = {"start": 6, "end": 17, "text": "thằng khùng", "labels": ["Insult"]}


@pytest.fixture
def file(tmp_path):
    def write(rows, suffix="jsonl"):
        path = tmp_path / f"labels.{suffix}"
        with path.open("w", encoding="utf-8", newline="") as out:
            if suffix == "csv":
                writer = csv.DictWriter(out, rows[0])
                writer.writeheader()
                for row in rows:
                    writer.writerow({k: json.dumps(v) if isinstance(v, list | dict) else v for k, v in row.items()})
            else:
                out.write(json.dumps(rows) if suffix == "json" else "\n".join(map(json.dumps, rows)))
        return path

    return write


def task(text, *results, **annotation):
    """As in Label Studio's full JSON."""
    result = [{"from_name": "tag", "to_name": "text", "value": value} for value in results]
    return {"id": 7, "annotations": [{"result": result, **annotation}], "predictions": [], "data": {"text": text}}


def flat(text, **labels):
    """As in Label Studio's CSV and JSON-MIN."""
    return {"text": text, "id": 7, **labels, "annotator": 1, "annotation_id": 3}


def marked(path):
    return [[span.text for span in example.gold.spans] for example in read_labelled(path, "spans")]


ENTITY = {"id": 1, "label": "INSULT", "start_offset": 6, "end_offset": 17}
SPAN_EXPORTS = {
    "doccano": ("jsonl", [{"text": RUDE, "label": [[6, 17, "INSULT"]]}, {"text": KIND, "label": []}]),
    "doccano with relations": (
        "jsonl",
        [{"text": RUDE, "entities": [ENTITY], "relations": []}, {"text": KIND, "entities": [], "relations": []}],
    ),
    "doccano with classes": (
        "jsonl",
        [
            {"text": RUDE, "entities": [[6, 17, "insult"]], "cats": ["toxic"]},
            {"text": KIND, "entities": [], "cats": []},
        ],
    ),
    "Label Studio JSON": ("json", [task(RUDE, REGION), task(KIND)]),
    "Label Studio JSON-MIN": ("json", [flat(RUDE, label=[REGION]), flat(KIND)]),
    "Label Studio CSV": ("csv", [flat(RUDE, label=[REGION]), flat(KIND)]),
}


@pytest.mark.parametrize("export", SPAN_EXPORTS)
def test_a_tools_spans_train_a_span_model_or_a_classifier(file, export):
    suffix, rows = SPAN_EXPORTS[export]
    assert marked(file(rows, suffix)) == [["thằng khùng"], []]
    posts = read_labelled(file(rows, suffix), "labels")
    assert [(post.text, post.gold.score, post.gold.kind) for post in posts] == [(RUDE, 1, "insult"), (KIND, 0, None)]


@pytest.mark.parametrize(
    ("suffix", "rows"),
    [
        ("jsonl", [{"text": RUDE, "label": ["Region", "insult", "threat"]}, {"text": KIND, "label": ["0"]}]),
        ("csv", [{"text": RUDE, "label": "Hate#Region#Threat"}, {"text": KIND, "label": "Not hate"}]),
        ("json", [task(RUDE, {"choices": ["Threat", "region"]}), task(KIND, {"choices": ["non-toxic"]})]),
        ("csv", [flat(RUDE, sentiment={"choices": ["Threat", "Region"]}), flat(KIND, sentiment="Clean")]),
        ("csv", [{"text": RUDE, "label": 1, "kind": "Threat", "groups": "region"}, {"text": KIND, "label": 0}]),
    ],
)
def test_classes_give_the_label_the_gravest_kind_and_the_groups(file, suffix, rows):
    found = [
        (post.gold.score, post.gold.kind, post.gold.groups) for post in read_labelled(file(rows, suffix), "labels")
    ]
    assert found == [(1, "threat", ("Region",)), (0, None, None)]


def test_only_what_an_annotator_submitted_is_learnt(file):
    predicted = task(KIND) | {"annotations": [], "predictions": task(KIND, REGION)["annotations"]}
    settled = task(RUDE)
    settled["annotations"] += task(RUDE, REGION, ground_truth=True)["annotations"]
    settled["data"]["label"] = 0  # A column of the file that was imported.
    assert marked(file([predicted, task(RUDE, was_cancelled=True), settled], "json")) == [["thằng khùng"]]
    unlabelled = {"text": RUDE, "id": 8}
    assert marked(file([flat(RUDE, label=[REGION]), unlabelled], "csv")) == [["thằng khùng"]]


@pytest.mark.parametrize(
    ("output", "row", "message"),
    [
        ("labels", {"label": []}, "label is empty"),
        ("labels", {"label": ["positive"]}, "label is 'positive'"),
        ("labels", {"label": ["others"]}, "label is 'others'"),
        ("labels", {"label": RUDE}, "label is a long text"),
        ("labels", {"label": ["hate", "clean"]}, "both abusive and harmless"),
        ("labels", {"label": 1, "kind": "rant"}, "kind is 'rant'"),
        ("labels", {"label": 1, "groups": ["cyclists"]}, "groups must be among"),
        ("labels", {"label": 0, "kind": "insult"}, "a harmless post can have no kind"),
        ("spans", {"label": [[6, 11, "TARGET"], [12, 17, "HATE"]]}, "labelled 'TARGET'"),
        ("spans", {"label": [[6, 11, "clean"]]}, "labelled 'clean'"),
        ("spans", {"label": [REGION | {"start": 0, "end": 11}]}, "does not hold the text"),
        ("spans", {"spans": [[6, 7, 8]]}, "neither a string nor"),
        ("spans", {"spans": ["khùng điên"]}, "does not occur"),
    ],
)
def test_a_doubtful_label_stops_the_read_without_quoting_the_post(file, output, row, message):
    with pytest.raises(UncloakError, match=f"line 1: .*{message}") as error:
        read_labelled(file([{"text": RUDE, **row}]), output)
    assert "khùng" not in str(error.value)


def test_hate_is_no_label_for_the_reclaim_model(file):
    assert read_labelled(file([{"text": RUDE, "label": ["1"]}]), "labels", context=True)[0].gold.score == 1
    with pytest.raises(UncloakError, match="label is 'hate'"):
        read_labelled(file([{"text": RUDE, "label": ["hate"]}]), "labels", context=True)


def test_utf16_offsets_are_put_right_and_an_only_label_may_have_any_name(file):
    assert marked(file([{"text": f"🤬🤬 {RUDE}", "label": [[11, 22, "XÚC PHẠM"]]}])) == [["thằng khùng"]]


@pytest.mark.parametrize(("start", "end"), [(4, 6), (5, 7)], ids=["code points", "UTF-16"])
def test_ambiguous_offsets_are_refused_until_one_span_has_its_text(file, start, end):
    def quad(**quote):
        argument = {"start": start, "end": end, **quote}
        return {"text": "🤬你这个蠢货快滚吧", "quads": [{"argument": argument, "groups": ["others"]}]}

    with pytest.raises(UncloakError, match=r"line 1: .*could be counted in code points, in UTF-16"):
        read_labelled(file([quad(), quad()]), "quads")
    posts = read_labelled(file([quad(), quad(text="蠢货")]), "quads")
    assert [post.gold.quads[0].argument for post in posts] == [Span(4, 6, "蠢货")] * 2


def test_countings_may_be_mixed_only_where_each_span_has_its_text(file):
    rows = [task(f"🤬 {RUDE}", REGION | {"start": 8 + shift, "end": 19 + shift}) for shift in (0, 1)]
    assert marked(file(rows, "json")) == [["thằng khùng"]] * 2


def test_one_accent_casts_no_doubt_on_a_long_file(file):
    rows = [{"text": "你这个蠢货快滚吧", "spans": [[3, 5]]}] * 30 + [{"text": "é这个蠢货快滚吧", "spans": [[3, 5]]}]
    assert marked(file(rows)) == [["蠢货"]] * 31


@pytest.mark.parametrize("span", [[0, 30], [5, 13]], ids=["far off", "fits if decomposed"])
def test_one_mistyped_offset_is_named_by_its_own_line_and_moves_no_other(file, span):
    rows = [{"text": "đồ dở hơi", "spans": [[0, 9.0]]}, {"text": "thằng khùng", "spans": [span]}]
    with pytest.raises(UncloakError, match=r"line 2: the span .* does not lie"):
        read_labelled(file(rows), "spans")


WORDS = st.sampled_from(["đồ", "ngu", "thằng", "khùng", "được", "ok", "🤬", "😂😂", "👩‍👧", "蠢货", "!"])
POSTS = st.lists(st.tuples(st.lists(WORDS, max_size=4), st.lists(WORDS, min_size=1, max_size=2), st.lists(WORDS)))


@settings(max_examples=300)
@given(POSTS, st.sampled_from(["NFC", "NFD"]), st.sampled_from(["NFC", "NFD"]), st.booleans(), st.booleans())
def test_offsets_in_any_counting_are_put_right_or_refused(posts, delivered, counted, utf16, quoted):
    def length(text):
        text = unicodedata.normalize(counted, text)
        return len(text.encode("utf-16-le")) // 2 if utf16 else len(text)

    expected = {}
    for line, (before, words, after) in enumerate(posts):
        parts = "".join(f"{word} " for word in before), " ".join(words), "".join(f" {word}" for word in after)
        head, span, tail = (unicodedata.normalize(delivered, part) for part in parts)
        quote = unicodedata.normalize(counted, span) if quoted else None
        offsets = Offsets(line, head + span + tail, length(head), length(head + span), quote)
        expected[offsets] = Span(len(head), len(head + span), span)
    try:
        assert place(list(expected)) == expected
    except OffsetError as error:
        assert "could be counted" in str(error)
