import time
import unicodedata
from dataclasses import astuple
from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoTokenizer

from support import backbones
from uncloak.features.channels.pinyin import Pinyin, pinyin_vocabulary
from uncloak.features.featurizer import Featurizer
from uncloak.features.lang.routing import detect_language
from uncloak.features.lang.zh.glyphs import extend_atlas
from uncloak.features.lang.zh.shapes import NO_SHAPES
from uncloak.features.matching.matcher import Matcher
from uncloak.features.text.normalize import FOLDED
from uncloak.features.text.segment import syllables, words
from uncloak.features.tokens.subwords import post_by_post, splitter
from uncloak.features.tokens.tokenizer import Tokenizer
from uncloak.lexicon_builder.build.hsd import hated_speech_dictionary
from uncloak.warehouse.inputs.recipe_sections import FeatureSettings
from uncloak.warehouse.inputs.windows import PINYIN_IDS
from uncloak.warehouse.records import Annotation, Entry, Example, Span

PIECES = [
    "ngu",
    "Đồ",
    unicodedata.normalize("NFD", "khốn nạn"),
    "học sinh",
    "đ.m",
    "废物",
    "ＡＢ",
    "ß",
    "ﬁ",
    "İ",
    "👨‍👩‍👧",
]
PIECES += [" ", "  ", "\n", "\u200b", "\u0301", "\u00a0", "...", "[SEP]", "</s>", "𠮷", "12"]
posts = st.lists(st.sampled_from(PIECES) | st.characters(codec="utf-8"), max_size=30).map("".join)
tokenizer = cache(Tokenizer)


def featurizer_for(backbone, settings, lexicon=(), train=()):
    return Featurizer.learn(settings, tokenizer(backbone, settings), lexicon, NO_SHAPES, train)


@cache
def bert_splitter(folder, lowercase):
    backend = AutoTokenizer.from_pretrained(folder, do_lower_case=lowercase).backend_tokenizer
    return backend, splitter(backend)


def phrase(term, *categories, form="phrase", seen=1):
    return Entry(term, form, "zh", "list", "MIT", categories, total_count=seen)


@given(posts)
def test_each_folded_character_points_at_what_it_came_from(text):
    folded = FOLDED.align(text)
    assert len(folded.starts) == len(folded.ends) == len(folded.text)
    assert list(folded.starts) == sorted(folded.starts)
    for place, character in enumerate(folded.text):
        assert character in FOLDED.convert(text[slice(*folded.original(place, place + 1))])


@pytest.mark.parametrize("segment", [syllables, words])
@given(text=posts)
def test_units_cover_every_visible_character_once(segment, text):
    covered = [place for start, end in segment(text) for place in range(start, end)]
    assert covered == sorted(set(covered))
    assert {place for place, character in enumerate(text) if not character.isspace()} <= set(covered)


def test_words_keep_offsets_in_decomposed_text_and_censored_spellings():
    text = unicodedata.normalize("NFD", "Đ.m  học   sinh hoà bình")
    assert [unicodedata.normalize("NFC", text[a:b]) for a, b in words(text)] == ["Đ.m", "học   sinh", "hoà bình"]


@pytest.mark.parametrize(("name", "unit"), [("bert", "token"), ("xlm_roberta", "syllable"), ("phobert", "word")])
@given(text=posts, neighbour=posts, plain=st.sampled_from(["none", "chinese"]))
def test_windows_cover_the_post_in_order(backbone, name, unit, text, neighbour, plain):
    settings = FeatureSettings(unit, lowercase=name == "bert", window=10, overlap=3, plain=plain)
    featurizer = featurizer_for(backbone[name], settings)
    among = featurizer([neighbour, text, neighbour])[0].take([1])
    assert among.to_table() == featurizer([text])[0].to_table()
    (windows,) = among.posts
    covered = set()
    for window in windows:
        assert 2 <= len(window) <= 10
        assert (window.input_ids[0], window.input_ids[-1]) == featurizer.tokenizer.specials
        extents = list(zip(window.starts[window.visible], window.ends[window.visible], strict=True))
        assert extents == sorted(extents)
        covered.update(place for start, end in extents for place in range(start, end))
    assert {place for place, character in enumerate(text) if character.isalnum()} <= covered <= set(range(len(text)))


@pytest.mark.parametrize("lowercase", [False, True])
@given(texts=st.lists(posts, min_size=1, max_size=4))
def test_looking_han_up_gives_the_librarys_own_tokens(backbone, lowercase, texts):
    backend, split = bert_splitter(backbone["bert"], lowercase)
    assert split.func is not post_by_post
    assert [list(field) for field in astuple(split(texts))] == [list(f) for f in astuple(post_by_post(backend, texts))]


def test_an_added_chinese_word_stays_one_token(backbone):
    backend = AutoTokenizer.from_pretrained(backbone["bert"]).backend_tokenizer
    backend.add_tokens(["废物"])
    assert splitter(backend)(["你废物"]).ends.tolist() == [1, 3]


@pytest.mark.parametrize(("name", "unit"), [("bert", "token"), ("xlm_roberta", "syllable"), ("phobert", "word")])
def test_markup_changes_no_model_input_and_offsets_slice_the_post(backbone, name, unit):
    plain = "Đồ ngu 废物"
    marked = "@sb_1 <p>Đồ <b>ng&#117;</b> 废[doge]物</p> https://example.org/sb //@甲:废物"
    settings = FeatureSettings(unit, phrases=True, markup=True)
    featurizer = featurizer_for(backbone[name], settings, [phrase("sb"), phrase("ngu"), phrase("废物")])
    features, hits = featurizer([plain, marked])
    (expected,), (window,) = features.posts
    assert window.input_ids.tolist() == expected.input_ids.tolist()
    assert window.boundaries.tolist() == expected.boundaries.tolist()
    assert marked[window.starts[window.visible][0] : window.ends[-2]] == "Đồ <b>ng&#117;</b> 废[doge]物"
    assert [(hit.text, hit.term) for hit in hits[1]] == [("ng&#117;", "ngu"), ("废[doge]物", "废物")]
    old = featurizer_for(backbone[name], FeatureSettings(unit), [phrase("sb")])
    assert [hit.text for hit in old([marked])[1][0]] == ["sb", "sb"]


def test_a_byte_level_vocabulary_is_spelled_in_letters(tmp_path):
    backbones.modernbert(tmp_path)
    assert not any(token.startswith("Ġ") for token in Tokenizer(tmp_path, FeatureSettings()).vocabulary())


def test_special_tokens_in_a_post_stay_text(backbone):
    bert = tokenizer(backbone["bert"], FeatureSettings())
    assert bert.specials[1] not in bert.encode(["a [SEP] b"], None).ids


def test_the_mask_leaves_out_a_training_posts_own_labels(backbone):
    spans = {"Đồ ngu": (Span(0, 6, "Đồ ngu"),), "ngu quá": (Span(0, 3, "ngu"),), "đồ ăn": ()}
    lexicon = hated_speech_dictionary(
        [Example(t, Annotation(1, s), "own") for t, s in spans.items()], "vi", "own", "MIT"
    )
    counts = {entry.term: (entry.hateful_count, entry.total_count) for entry in lexicon if entry.form == "syllable"}
    assert counts == {"ngu": (2, 2), "đồ": (1, 2)}

    def mask(own, **settings):
        featurizer = featurizer_for(backbone["xlm_roberta"], FeatureSettings("syllable", **settings), lexicon)
        features, hits = featurizer(["Đồ ngu"], own_spans=[own])
        assert [hit.text for hit in hits[0]] == ["ngu"]
        return features.posts[0][0].lexicon_mask.tolist()

    assert mask(None, mask="graded") == pytest.approx([0, 1 / 3, 2 / 3, 0])
    assert mask(spans["Đồ ngu"], mask="graded") == [0, 0, 0.5, 0]
    assert mask(spans["Đồ ngu"], mask="binary") == [0, 0, 1, 0]
    assert mask(spans["Đồ ngu"], mask="binary", mask_own_labels=True) == [0, 1, 1, 0]


def test_an_allowed_phrase_covers_the_hsd(backbone):
    lexicon = [Entry("chó", "syllable", "vi", "own", "MIT", hateful_count=5), phrase("nuôi chó", form="allowed")]
    featurizer = featurizer_for(backbone["xlm_roberta"], FeatureSettings("syllable", mask="binary"), lexicon)
    assert [hit.start for hit in featurizer(["Nuôi chó, đồ chó"])[1][0]] == [13]


@pytest.mark.parametrize(("name", "unit"), [("bert", "token"), ("xlm_roberta", "syllable")])
def test_combining_marks_take_linear_time(backbone, name, unit):
    mask = "graded" if unit == "syllable" else "none"
    settings = FeatureSettings(unit, lowercase=True, mask=mask, plain="letters", disguises=True, markup=True)
    featurizer = featurizer_for(backbone[name], settings, [phrase("ngu")])

    def seconds(marks):
        text, start = "ngu" + "\u0301\u0323" * (marks // 2), time.process_time()
        featurizer([text])
        detect_language(text)
        return time.process_time() - start

    seconds(10)
    assert seconds(40_000) < 20 * seconds(4_000)  # Quadratic time would be a hundredfold.


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("你是ＳＢ吗", ["ＳＢ"]),
        ("Disburse it", []),
        ("ﬁne, sb!", ["sb"]),
        ("草原很美", []),
        ("草，又输了", ["草"]),
        ("真是垃圾", ["垃圾"]),
        ("垃圾分类做得真垃圾", ["垃圾"]),
    ],
)
def test_phrases_match_on_boundaries_and_outside_allowed_ones(text, found):
    matcher = Matcher([phrase("sb"), phrase("草"), phrase("垃圾"), phrase("垃圾分类", form="allowed")])
    (hits,) = matcher.hits([text])
    assert [text[hit.start : hit.end] for hit in hits] == [hit.text for hit in hits] == found


def test_priors_weigh_edges_and_overlaps_and_ignore_unattested_terms(backbone):
    lexicon = [phrase("没素质", "Region"), phrase("素质", "Sexism"), phrase("废物", "others", seen=0)]
    featurizer = featurizer_for(backbone["bert"], FeatureSettings(phrases=True), lexicon)
    features, (hits,) = featurizer(["没素质，废物"])
    window = features.posts[0][0]
    assert [hit.term for hit in hits] == ["没素质", "素质", "废物"]
    assert window.boundaries.tolist() == [0, 1, 2, 3, 0, 0, 0, 0]
    region, sexism = window.prior.reshape(-1, 5)[1:4, 1:3].T.tolist()
    assert (region, sexism) == ([1.5, 0.75, 1.125], [0, 1.125, 1.125])


def test_a_homophone_is_heard_as_the_usual_word(backbone):
    featurizer = featurizer_for(
        backbone["bert"], FeatureSettings(hearing=True, plain="chinese"), train=["是废物", "事"] * 5
    )
    written, disguised, in_traditional, apart = (
        post[0] for post in featurizer(["是废物", "事废物", "是廢\u200b物", "事"])[0].posts
    )
    assert written.input_ids.tolist() != disguised.input_ids.tolist()
    assert written.input_ids.tolist() == disguised.heard_ids.tolist() == in_traditional.input_ids.tolist()
    assert written.sound_ids.tolist() == disguised.sound_ids.tolist()
    assert apart.heard_ids.tolist() == apart.input_ids.tolist()


def test_polyphones_are_read_in_context():
    pinyin = Pinyin(pinyin_vocabulary())
    assert len(pinyin.vocabulary) <= PINYIN_IDS
    assert [pinyin.vocabulary[number] for number in pinyin.ids("银行a1行走")] == [
        "yin2",
        "hang2",
        "",
        "",
        "xing2",
        "zou3",
    ]


@given(posts)
def test_pinyin_has_one_id_per_character(text):
    assert len(Pinyin([""]).ids(text)) == len(text)


def test_glyphs_are_drawn_once_and_never_as_boxes():
    atlas = {ord("人"): "from the bundle"}
    extend_atlas(atlas, map(ord, "人入龘🦄"))
    assert atlas[ord("人")] == "from the bundle"
    assert 0 < atlas[ord("入")].sum() < atlas[ord("龘")].sum()
    assert not atlas[ord("🦄")].any()
