"""The English corpora, read from model-written files in their formats."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from uncloak.warehouse.datasets import english, outside
from uncloak.warehouse.datasets.corpora import load_corpus
from uncloak.warehouse.records import Annotation, Example

CALM = "The council met on Tuesday and put off the vote on the new bridge until the engineers have sent their report."
FILES = {
    "hatecheck": "test_case,label_gold,templ_id,functionality\n"
    "Zorbs are vile. ,hateful,1,a\nZorbs are v i l e. ,hateful,1,b\n",
    "hatemoji": "text,type,target,label_gold\nzorbs are VILE!,derogation,['bla'],1\nlovely 🌻,none,['none'],0\n"
    "🔪 them,threateninglanguage,\"['hind', 'gaywom']\",1\nnot them,animosity,['blawom'],1\n",
    "dynahate": "text,label,split\nZorbs are vile,1,test\none\rtwo,1,test\nfine,0,train\n",
    "toxic-spans": f'spans,text\n"[0, 1, 2, 3]","Dolt! {CALM} {CALM}"\n[],"Rude, but nobody marked it"\n',
}


@pytest.fixture(autouse=True)
def _published(tmp_path, monkeypatch):
    for name, content in FILES.items():
        (tmp_path / name).write_bytes(content.encode())
    monkeypatch.setattr(english, "fetch", lambda name, file, settings: tmp_path / name)


def posts(corpus, split, settings):
    return [(post.text, post.gold) for post in load_corpus(corpus, settings) if post.split == split]


def test_hatemoji_gives_kinds_and_groups_and_no_hatecheck_case(settings):
    assert posts("hatemoji", "train", settings) == [
        ("lovely 🌻", Annotation(0)),
        ("🔪 them", Annotation(1, kind="threat", groups=("LGBTQ", "others"))),
        ("not them", Annotation(1, kind="group_attack", groups=("Sexism", "Racism"))),
    ]


def test_dynahate_has_carriage_returns_inside_its_rows(settings):
    assert [(text, gold.score) for text, gold in posts("dynahate", "train", settings)] == [("one two", 1), ("fine", 0)]


def test_toxic_posts_are_cut_for_training_and_whole_for_testing(settings):
    def read(split):
        return [
            (text, gold.score, [s.text for s in gold.spans]) for text, gold in posts("toxic-spans", split, settings)
        ]

    assert read("train") == [(f"Dolt! {CALM}", 1, ["Dolt"]), (CALM, 0, [])]
    assert read("test") == [(f"Dolt! {CALM} {CALM}", 1, ["Dolt"]), ("Rude, but nobody marked it", 1, [])]


@given(st.lists(st.sampled_from(["a", "bc ", ". ", "?\n", "d" * 90])).map("".join), st.sets(st.integers(0, 400)))
def test_passages_keep_every_word_and_every_mark(text, marked):
    post = Example(text, Annotation(1, english.spans_at(text, marked)), "toxic-spans")

    def printed(examples):
        words, marks = "".join(e.text for e in examples), "".join(s.text for e in examples for s in e.gold.spans)
        return "".join(words.split()), "".join(marks.split())

    assert printed(list(english.passages(post))) == printed([post])


def test_hatecheck_is_measured_whole_with_a_template_in_one_half(settings):
    cases = list(outside.SETS["en"]["hatecheck"](settings))
    assert sorted(len(outside.sample_of(half, cases)) for half in outside.HALVES) == [0, 2]
