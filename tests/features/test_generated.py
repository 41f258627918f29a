"""The gazetteers, and posts generated from frames."""

from collections import Counter

import pytest

from uncloak.features.augment.generated import PostGenerator
from uncloak.features.lang.gazetteer import read_gazetteer
from uncloak.features.lang.languages import language
from uncloak.features.text.normalize import term_of
from uncloak.warehouse.records import GROUPS, KINDS


@pytest.mark.parametrize(("lang", "fewest"), [("zh", 800), ("vi", 400), ("en", 400)])
def test_a_gazetteer_describes_each_term(lang, fewest):
    terms = read_gazetteer(language(lang).folder)
    listed = {term.term for term in terms}
    assert len(listed) == len(terms) >= fewest
    for term in terms:
        assert term.term == term_of(term.term)
        assert term.kind in KINDS and set(term.groups) <= set(GROUPS) and term.definition
        assert term.groups or term.kind != "group_attack"
        assert term.spelling_of in {*listed, None} - {term.term}


@pytest.mark.parametrize("lang", ["zh", "vi", "en"])
def test_every_frame_gives_a_post_whose_spans_slice_its_text(lang):
    generator = PostGenerator(language(lang).folder)
    posts = list(generator.posts(6000, "train", ["a ⟦real⟧ clause"], "seed"))
    assert posts == list(generator.posts(6000, "train", ["a ⟦real⟧ clause"], "seed"))
    labels = Counter(post.gold.score for post in posts)
    assert labels[0] >= labels[1] > 2000
    for post in posts:
        assert not set(post.text) & set("{}⟦⟧")
        assert bool(post.gold.spans) == bool(post.gold.kind) == bool(post.gold.score)
        assert all(span.text == post.text[span.start : span.end] != "real" for span in post.gold.spans)
    held_out = (language(lang).folder / "held_out.txt").read_text("utf-8").splitlines()
    assert {frame.text for frame in generator.frames}.isdisjoint(held_out)


def test_terms_mark_themselves_and_add_their_kind_and_groups(tmp_path):
    (tmp_path / "frames").mkdir()
    (tmp_path / "frames" / "all.toml").write_text(
        '[[frames]]\nkind = "insult"\ntexts = ["{you} ⟦big {slur}⟧ here"]\n'
        '[[frames]]\nkind = "harmless"\ntexts = ["do not say {slur}"]\n'
    )
    slots = 'separators = [","]\n[slots]\nyou = ["you"]\nending = [""]\n[groups]\nothers = ["them"]\n'
    (tmp_path / "slots.toml").write_text(slots)
    header = "term kind groups use everyday spelling_of definition".replace(" ", "\t")
    (tmp_path / "gazetteer.tsv").write_text(f"{header}\nzorb\tgroup_attack\tRegion\tnoun\t0\t\tinvented\n")
    abusive, harmless = PostGenerator(tmp_path).posts(2, "train", [], "seed")
    assert (abusive.text, [span.text for span in abusive.gold.spans]) == ("you big zorb here", ["big zorb"])
    assert (abusive.gold.kind, abusive.gold.groups) == ("group_attack", ("Region",))
    assert (harmless.text, harmless.gold.score, harmless.gold.spans) == ("do not say zorb", 0, ())
