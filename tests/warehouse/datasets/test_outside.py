"""The outside suite's halves and figures, and ToxiCloakCN's rewritings."""

import pytest

from uncloak.models.metrics.outside import outside_metrics
from uncloak.warehouse.datasets import outside, toxicloak
from uncloak.warehouse.records import Annotation, Example, Span


def test_a_thread_lies_in_one_half_and_a_rare_label_keeps_its_posts(monkeypatch):
    monkeypatch.setattr(outside, "MOST_CHARACTERS", 2000)
    posts = [outside.halved("set", f"{n // 20:03}-{n:04}", Annotation(n % 10 == 0), str(n // 20)) for n in range(2000)]
    choose, report = (outside.sample_of(half, posts) for half in ("choose", "report"))
    assert {post.text[:3] for post in choose}.isdisjoint(post.text[:3] for post in report)
    assert [sum(not post.gold.score for post in half) for half in (choose, report)] == [250, 250]
    assert sum(post.gold.score for post in [*choose, *report]) == 200
    assert outside.sample_of("report", posts[::-1]) == report


def test_the_figures_of_a_set():
    region, words = Annotation(1, groups=("Region",)), (Span(0, 1, "x"),)
    pairs = [
        (region, Annotation(0.9, words, groups=("others", "Region"))),
        (region, Annotation(0.8, (), groups=("Sexism", "Region"))),
        (region, Annotation(0.3)),
        (Annotation(1), Annotation(0.1)),
        (Annotation(0), Annotation(0.6, words, groups=())),
        *[(Annotation(0), Annotation(0.2))] * 9,
    ]
    examples = [Example("x", gold, "set") for gold, _ in pairs]
    assert outside_metrics(examples, [said for _, said in pairs], 0.5) == pytest.approx(
        {"posts": 14, "false_flags": 10, "recall": 50, "auc": 72.5, "shows_words": 50, "group_right": 50}
        | {"precision_at_5": 100 * 2.5 / 12, "precision_at_10": 100 * 5 / 14}
    )


def test_character_f1_is_a_mean_over_posts_in_which_no_mark_can_be_right():
    def marked(*places):
        return Annotation(1, tuple(Span.of("abcdef", *place) for place in places))

    gold, said = (
        [marked((0, 4)), marked(), marked(), marked((0, 1))],
        [marked((3, 5)), marked(), marked((0, 1)), marked()],
    )
    figures = outside_metrics([Example("abcdef", each, "set") for each in gold], said, 0.5)
    assert figures == pytest.approx({"posts": 4, "recall": 100, "character_f1": 100 * (1 / 3 + 1) / 4})


def test_rewritings_keep_their_original_s_label_in_any_fold(settings, monkeypatch):
    monkeypatch.setattr(toxicloak, "cloak_rows", lambda name, _: [(f"{name} {row}", None) for row in range(6)])
    splits = {4: "test", 1: "test", 0: "train", 3: "validation"}
    examples = [Example(f"original {row}", Annotation(row % 2), "toxicn-cloak", splits[row]) for row in splits]
    copies = [copy for copy in toxicloak.toxicloak_copies(examples, settings) if copy.kind == "emoji"]
    assert [(copy.example.text, copy.example.gold.score, examples[copy.origin].text) for copy in copies] == [
        ("emoji 1", 1, "original 1"),
        ("emoji 3", 1, "original 3"),
        ("emoji 4", 0, "original 4"),
    ]


def test_an_original_in_several_rows_gets_the_rewriting_of_its_test_row_alone(settings, monkeypatch):
    def rows(name, _):
        return [("twin" if name == "original" and row else f"{name} {row}", None) for row in range(5)]

    monkeypatch.setattr(toxicloak, "cloak_rows", rows)
    copies = toxicloak.toxicloak_copies([Example("twin", Annotation(1), "toxicn-cloak", "test")], settings)
    assert [copy.example.text for copy in copies] == ["homophone 3", "emoji 3"]
