"""English terms in their disguises, and English posts as a model reads them."""

from dataclasses import replace
from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.backbones import modernbert
from uncloak.features.lang.pinned import Pinned
from uncloak.features.lang.zh.shapes import NO_SHAPES
from uncloak.features.matching.matcher import Matcher
from uncloak.features.tokens.tokenizer import Tokenizer
from uncloak.lexicon_builder.build.word_lists import gazetteer_entries
from uncloak.warehouse.inputs.recipe_sections import FeatureSettings


@cache
def matcher(version=4):
    return Matcher(gazetteer_entries("en"), NO_SHAPES, replace(Pinned.current(), version=version))


@pytest.mark.parametrize(
    ("found", "term", "disguise"),
    [
        ("Numpties", "numpty", None),
        ("b3ll3nds", "bellend", "confusable"),
        ("s1ut", "slut", "confusable"),
        ("m o r o n", "moron", "symbols"),
        ("a**hole", "asshole", "symbols"),
        ("wan***", "wanker", "symbols"),
        ("b!tch", "bitch", "symbols"),
        ("idoit", "idiot", "swapped_letters"),
        ("btch", "bitch", "dropped_letters"),
        ("stpd", "stupid", "dropped_letters"),
        ("looooser", "loser", "stretched"),
    ],
)
def test_a_hit_names_term_and_disguise(found, term, disguise):
    (hits,) = matcher().hits([f"ﬁne, {found}!"])
    assert [(hit.start, hit.text, hit.term, hit.disguise) for hit in hits] == [(5, found, term, disguise)]


@pytest.mark.parametrize(
    "text",
    [
        "Scunthorpe will assess the class at the Niger office",
        "The mods put a tag on the grid in mid May, and hes fishing for carp",
        "A chink in their armour, a Maine Coon and homo sapiens, all spic and span",
        "If he/she asks, who're we to say no",
        "Read the **terms that do** apply, at $$$$ prices",
    ],
)
def test_everyday_english_has_no_hit(text):
    assert matcher().hits([text]) == [[]]


def test_an_earlier_model_keeps_its_hits():
    (hits,) = matcher(3).hits(["numpties, idoit, wan***, a chink of light"])
    assert [hit.text for hit in hits] == ["chink"]


@pytest.fixture(scope="module")
def tokenizer(tmp_path_factory):
    modernbert(folder := tmp_path_factory.mktemp("bytes"))
    return Tokenizer(folder, FeatureSettings(lowercase=True, plain="english"))


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("We H4TE  th3m, ki11 a$$es", "we hate them, kill asses"),
        ("so d u m b and v.i.l.e", "so dumb and vile"),
        ("it’s a🔪for 👩🏿 ❤️", "it's a knife for woman black heart"),
    ],
)
def test_a_model_reads_through_disguises(tokenizer, written, read):
    assert tokenizer.encode([written], None).ids.tolist() == tokenizer.encode([read], None).ids.tolist()


def test_numbers_stay_and_the_first_word_is_like_any_other(tokenizer):
    text, vocabulary = "1st 10am $50 2013 1 2 3 a4", tokenizer.vocabulary()
    assert "".join(vocabulary[token] for token in tokenizer.encode([text], None).ids) == text.replace(" ", "")
    assert tokenizer.encode(["the the"], None).ids.tolist() == 2 * tokenizer.encode(["the"], None).ids.tolist()


@given(st.lists(st.text("ab4 .\n🔪\u200bİ", max_size=20), min_size=1, max_size=3))
def test_tokens_are_in_order_and_cover_every_letter(tokenizer, texts):
    stream = tokenizer.encode(texts, None)
    for number, text in enumerate(texts):
        tokens = stream.post(number)
        assert tokens.ends.tolist() == sorted(tokens.ends) and all(tokens.ends <= len(text))
        assert all(len(tokens.covering(at, at + 1)) for at, character in enumerate(text) if character in "ab4🔪İ")
