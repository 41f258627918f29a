"""Matching through disguises, and making them."""

import unicodedata
from dataclasses import replace
from functools import cache
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from uncloak.features.augment.disguiser import Disguiser
from uncloak.features.lang.gazetteer import read_gazetteer
from uncloak.features.lang.languages import language
from uncloak.features.lang.pinned import VERSION, Pinned
from uncloak.features.lang.zh.shapes import build_shapes
from uncloak.features.matching.matcher import Matcher
from uncloak.lexicon_builder.build.everyday import everyday_words
from uncloak.warehouse.licences import OWN
from uncloak.warehouse.records import Annotation, Entry, Example, Quad, Span

TERMS = {
    "zh": ["傻逼", "废物", "婊子", "母猪", "智障", "妈的", "基佬", "鬼子"],
    "vi": ["óc chó", "phản động", "chó", "khốn nạn", "ngu", "đĩ", "tồi", "ngựa"],
    "en": ["idiot", "god", "penis", "ass"],
}
LEXICON = [Entry(term, "phrase", lang, OWN, OWN, hateful_count=2) for lang, terms in TERMS.items() for term in terms]


@cache
def shapes():
    return build_shapes({"婊": [["女", "表"]], "妈": [["女", "马"]], "猪": [["犭", "者"]], "俵": [["亻", "表"]]})


@cache
def matcher():
    return Matcher([*LEXICON, Entry("废物利用", "allowed", "zh", OWN, OWN)], shapes())


@pytest.mark.parametrize(
    ("text", "found", "term", "disguise"),
    [
        ("你真是个煞笔啊", "煞笔", "傻逼", "homophone"),
        ("这人就是个沸物", "沸物", "废物", "homophone"),
        ("你是个紫障吧", "紫障", "智障", "near_homophone"),
        ("真是个ShaBi啊", "ShaBi", "傻逼", "pinyin"),
        ("真是个 fei wu 啊", "fei wu", "废物", "pinyin"),
        ("真是个废wu", "废wu", "废物", "pinyin"),
        ("真是个sb啊", "sb", "傻逼", "initials"),
        ("真是个傻B啊", "傻B", "傻逼", "initials"),
        ("这个女表子", "女表子", "婊子", "split"),
        ("一头母犭者", "母犭者", "母猪", "split"),
        ("那个鬼孑", "鬼孑", "鬼子", "look_alike"),
        ("你這個廢物", "廢物", "废物", "traditional"),
        ("一头母🐷", "母🐷", "母猪", "emoji"),
        ("那个🐔佬", "🐔佬", "基佬", "emoji"),
        ("你个傻*逼", "傻*逼", "傻逼", "symbols"),
        ("你个傻\u200b逼", "傻\u200b逼", "傻逼", "zero_width"),
        ("Đồ oc cho", "oc cho", "óc chó", "no_accents"),
        ("bọn fản động", "fản động", "phản động", "teencode"),
        ("sao nguuuu thế", "nguuuu", "ngu", "stretched"),
        (unicodedata.normalize("NFD", "Đồ chóoo"), unicodedata.normalize("NFD", "chóoo"), "chó", "stretched"),
        ("đồ n.g.u", "n.g.u", "ngu", "symbols"),
        ("you ＩＤＩＯＴ", "ＩＤＩＯＴ", "idiot", "full_width"),
        ("ﬁne, іdіоt", "іdіоt", "idiot", "confusable"),
        ("you 1d1ot", "1d1ot", "idiot", "confusable"),
        ("you i d i o t!", "i d i o t", "idiot", "symbols"),
        ("you id*ot", "id*ot", "idiot", "symbols"),
    ],
)
def test_a_hit_names_term_and_disguise(text, found, term, disguise):
    (hits,) = matcher().hits([text])
    named = [(hit.text, text[hit.start : hit.end], hit.disguise) for hit in hits if hit.term == term]
    assert named == [(found, found, disguise)]


@pytest.mark.parametrize(
    "text",
    [
        "柜子里有衣服",
        "这本书很好，比那本好",
        "他有点傻，逼着自己读书",
        "纸张很贵",
        "廢物利用很好",
        "cho tôi hỏi, chờ một chút, đi ngủ",
        "đi xe qua cầu, tôi không phải cho ai",
        "the pen is good, as you said",
        "it is made in China 455",
        "傻\n逼",
    ],
)
def test_everyday_words_are_not_hits(text):
    assert matcher().hits([text]) == [[]]


@cache
def gazetteer_matcher(lang, version=VERSION):
    terms = read_gazetteer(language(lang).folder)
    lexicon = [Entry(t.term, "phrase", lang, OWN, OWN, ambiguous=t.everyday, spelling_of=t.spelling_of) for t in terms]
    return Matcher(lexicon, shapes(), replace(Pinned.current(), version=version))


@pytest.mark.parametrize(
    ("lang", "text"),
    [
        ("zh", "这趟车不出省"),
        ("zh", "冰箱里还有吃的"),
        ("zh", "他的粉絲罵了一天"),
        ("zh", "起码比去年好"),
        ("vi", "hen ban buoi chieu nhe"),
        ("vi", "mẹ cho con đi học"),
        ("vi", "nhớ mua cho cái áo nhé"),
        ("vi", "về điii mà"),
    ],
)
def test_colloquial_words_are_no_hits_but_old_versions_keep_theirs(lang, text):
    assert gazetteer_matcher(lang).hits([text]) == [[]]
    assert gazetteer_matcher(lang, 2).hits([text]) != [[]]


def test_a_disguise_names_its_term_once():
    lexicon = [Entry(term, "phrase", "zh", OWN, OWN, spelling_of="傻逼") for term in ("傻比", "沙比")]
    assert [hit.term for hit in Matcher([*lexicon, *LEXICON], shapes()).hits(["真是煞笔"])[0]] == ["傻逼"]


def test_an_allowed_phrase_covers_its_traditional_spelling():
    lexicon = [Entry("垃圾", "phrase", "zh", OWN, OWN), Entry("垃圾处理", "allowed", "zh", OWN, OWN)]
    assert [hit.start for hit in Matcher(lexicon).hits(["垃圾，垃圾處理"])[0]] == [0]


def test_harmless_training_posts_teach_what_is_everyday():
    train = [Example("沸物是一种矿石", Annotation(0.0), "own"), Example("你个煞笔", Annotation(1.0), "own")]
    everyday = everyday_words(LEXICON, shapes(), train, "zh", OWN, OWN)
    hits = Matcher([*LEXICON, *everyday], shapes()).hits([example.text for example in train])
    assert [[hit.term for hit in found] for found in hits] == [[], ["傻逼"]]


PIECES = [
    "煞笔",
    "廢",
    "物",
    "🐷",
    "母",
    "1️⃣",
    "oc cho",
    "nguuu",
    "i.d",
    "iot",
    "ß",
    "ﬁ",
    "\u0301",
    "\u200b",
    " ",
    "\n",
    "，",
]
posts = st.lists(st.sampled_from(PIECES) | st.characters(codec="utf-8"), max_size=20).map("".join)


@given(st.lists(posts, max_size=4))
def test_offsets_slice_the_original_whatever_the_neighbours(texts):
    for text, hits in zip(texts, matcher().hits(texts), strict=True):
        assert matcher().hits([text]) == [hits]
        assert all(hit.text and text[hit.start : hit.end] == hit.text for hit in hits)


@pytest.mark.parametrize(
    ("lang", "text", "insult"),
    [("zh", "那个 Tom 和他妈妈真是蠢猪，对吧", "蠢猪"), ("vi", "Thằng đó khốn nạn quá, phải không", "khốn nạn")],
)
def test_every_kind_changes_the_post_and_its_gold_follows(lang, text, insult):
    disguiser, start = Disguiser(lang, shapes()), text.index(insult)
    span, comma = (
        Span.of(text, start, start + len(insult)),
        Span.of(text, *[text.replace("，", ",").index(",") + n for n in (0, 1)]),
    )
    example = Example(text, Annotation(1.0, (span,), (Quad(comma, span, ("others",), True),)), "own")
    for kind in disguiser.disguise_kinds:
        copies = [disguiser.disguise(example, [], kind, Random(seed)) for seed in range(20)]
        assert any(copy.text != text for copy in copies), kind
        for copy in copies:
            assert all(each.text and copy.text[each.start : each.end] == each.text for each in copy.gold.all_spans())
            assert copy.gold.quads[0].target.text == comma.text
