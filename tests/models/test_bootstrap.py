"""The paired bootstrap."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from uncloak.models.metrics.bootstrap import Outcome, compare, compare_headline
from uncloak.models.metrics.measures import HEADLINE, auc, headline, label_metrics, measure
from uncloak.warehouse.records import Annotation, Example, Quad, Span

TEXT = "một hai ba  bốn năm"
spans = st.tuples(st.integers(0, 12), st.integers(1, 6)).map(lambda at: Span.of(TEXT, at[0], sum(at)))
quads = st.builds(
    Quad, st.none(), st.sampled_from([Span.of(TEXT, 0, 3), Span.of(TEXT, 4, 7)]), st.just(()), st.booleans()
)
annotations = st.builds(
    Annotation,
    st.sampled_from([0.0, 1.0]),
    st.lists(spans, max_size=2).map(tuple),
    st.lists(quads, max_size=2).map(tuple),
)


@given(st.sampled_from(list(HEADLINE)), st.lists(st.tuples(annotations, annotations), min_size=1, max_size=5))
def test_the_promotion_check_measures_what_training_reports(kind, posts):
    examples, predictions = [Example(TEXT, gold, "own") for gold, _ in posts], [found for _, found in posts]
    comparison = compare_headline(kind, examples, Outcome(predictions, 0.5), Outcome(predictions, 0.5))
    assert comparison.new == pytest.approx(headline(kind, measure(kind, examples, predictions, 0.5)))
    assert not comparison.lost


@given(st.lists(st.tuples(st.booleans(), st.sampled_from([0.0, 0.2, 0.5, 1.0])), max_size=8))
def test_auc_agrees_with_scikit_learn_and_is_absent_without_both_classes(posts):
    gold, scores = [label for label, _ in posts], [score for _, score in posts]
    expected = pytest.approx(100 * roc_auc_score(gold, scores)) if len(set(gold)) == 2 else None
    examples = [Example("x", Annotation(float(label)), "own") for label in gold]
    assert auc(gold, scores) == expected
    assert label_metrics(examples, list(map(Annotation, scores)), 0.5).get("post_auc") == expected


@pytest.mark.parametrize(
    ("broken", "mended", "lost"),
    [(8, 0, True), (38, 30, False), (45, 30, True), (0, 8, False)],
    ids=["small but sure", "small and noise", "over a point", "better"],
)
def test_a_loss_is_sure_or_over_a_point(broken, mended, lost):
    def flagging(wrong):
        return Outcome([Annotation(float(place in wrong)) for place in range(1000)], 0.5)

    harmless = [Example("x", Annotation(0.0), "own")] * 1000
    old, new = flagging(range(mended)), flagging(range(500, 500 + broken))
    assert compare("accuracy", ["post_accuracy"], harmless, old, new).lost == lost
