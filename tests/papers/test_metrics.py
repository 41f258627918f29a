"""The metrics are those that the papers and the corpora's own scripts report."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import precision_recall_fscore_support

from uncloak.models.metrics.measures import label_metrics, quad_metrics, span_metrics
from uncloak.warehouse.records import Annotation, Example, Quad, Span


@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1))
def test_macro_precision_recall_and_f1_are_scikit_learns(pairs):
    gold, predicted = zip(*pairs, strict=True)
    examples = [Example("x", Annotation(float(label)), "own") for label in gold]
    metrics = label_metrics(examples, [Annotation(float(label)) for label in predicted], 0.5)
    expected = precision_recall_fscore_support(gold, predicted, average="macro", zero_division=0)[:3]
    assert [metrics[f"post_macro_{name}"] / 100 for name in ("precision", "recall", "f1")] == pytest.approx(expected)


def test_span_metrics_by_hand():
    examples = [Example("ab cd", Annotation(1, (Span(0, 2, "ab"),)), "own"), Example("ef", Annotation(0, ()), "own")]
    assert span_metrics(examples, [Annotation(0, ()), Annotation(0, ())]) == pytest.approx(
        {
            "character_macro_f1": (75 / 2 + 100) / 2,
            "syllable_macro_f1": 80 / 2,
            "syllable_macro_precision": 200 / 3 / 2,
            "syllable_macro_recall": 100 / 2,
            "single_span_character_macro_f1": 75 / 2,
            "single_span_syllable_macro_f1": 200 / 3 / 2,
        }
    )


def test_the_subset_of_multiple_spans_has_only_its_own_posts():
    several = Annotation(1, (Span(0, 1, "a"), Span(4, 5, "c")))
    examples = [Example("a b c", several, "own"), Example("a b c", Annotation(1, several.spans[:1]), "own")]
    metrics = span_metrics(examples, [several, several])
    assert metrics["multiple_spans_syllable_macro_f1"] == 100 > metrics["single_span_syllable_macro_f1"]


def quad(argument, *groups):
    return Quad(None, Span(-1, -1, argument), groups, True)


def of_one_post(gold, predicted):
    return quad_metrics([Example("", Annotation(1, quads=gold), "own")], [Annotation(1, quads=predicted)])


def test_quad_metrics_match_each_gold_once_and_keep_unlocated_ones():
    gold = (quad("abcd", "Racism", "Sexism"), quad("wxyz", "Region"))
    predicted = (quad("abcd", "Sexism", "Racism"), quad("abcd", "Sexism", "Racism"), quad("wxy", "Region"))
    metrics = of_one_post(gold, predicted)
    assert (metrics["quadruple_hard_precision"], metrics["quadruple_hard_recall"]) == (100 / 3, 50)
    assert metrics["quadruple_hard_f1"] == 40
    assert metrics["quadruple_soft_f1"] == metrics["target_hard_f1"] == 80
    assert metrics["quadruple_literal_hard_f1"] == 0


def test_soft_matching_puts_the_gold_string_first():
    assert of_one_post((quad("tide"),), (quad("diet"),))["argument_soft_f1"] == 0  # A ratio of 0.25.
    assert of_one_post((quad("diet"),), (quad("tide"),))["argument_soft_f1"] == 100  # A ratio of 0.5.


def test_soft_matching_takes_the_first_similar_gold_even_before_an_equal_one():
    metrics = of_one_post((quad("abcd"), quad("cdef")), (quad("cdef"), quad("ab")))
    assert metrics["argument_soft_f1"] == 50
