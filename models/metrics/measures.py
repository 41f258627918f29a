"""Metrics for each kind of annotation, in percent. docs/results.md defines them.

A metric is built on counts that add: each post gives a row of counts, and the metric is a function of their sum. The
bootstrap uses the same definitions, with a weighted sum for each resample.
"""

import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import partial
from statistics import fmean

import numpy as np

from uncloak.warehouse.records import Annotation, Array, Example, Output, Quad, Span

Metrics = dict[str, float]
Value = Callable[[Array], Array]

HEADLINE: dict[Output, tuple[str, ...]] = {
    "labels": ("post_macro_f1",),
    "spans": ("character_macro_f1", "syllable_macro_f1"),
    "quads": ("quadruple_hard_f1",),
}
"""Epochs and thresholds are chosen on the mean of these."""


@dataclass(frozen=True)
class Metric:
    """The definition of a metric: what one post counts, and the value of summed counts (on the last axis)."""

    count: Callable[[Example, Annotation, float], Sequence[float]]
    value: Value

    def counts(self, examples: Sequence[Example], predictions: Sequence[Annotation], threshold: float) -> Array:
        """The counts of all posts, a row for each."""
        return np.array([self.count(*post, threshold) for post in zip(examples, predictions, strict=True)], float)


def measure(
    output: Output, examples: Sequence[Example], predictions: Sequence[Annotation], threshold: float, soft: bool = True
) -> Metrics:
    """All metrics of `output`. `threshold` turns a post's score into a flag. Soft matching of quadruples is slow."""
    metrics = label_metrics(examples, predictions, threshold)
    if output == "spans":
        metrics |= span_metrics(examples, predictions)
    if output == "quads":
        metrics |= quad_metrics(examples, predictions, soft)
    return metrics


def headline(output: Output, metrics: Metrics) -> float:
    """The one figure that stands for a model of this `output`."""
    return fmean(metrics[name] for name in HEADLINE[output])


def label_metrics(examples: Sequence[Example], predictions: Sequence[Annotation], threshold: float) -> Metrics:
    """The metrics of the posts' flags and scores. `post_auc` is left out unless both classes occur."""
    gold = np.array([bool(example.gold.score) for example in examples], bool)
    scores = np.array([prediction.score or 0 for prediction in predictions], float)
    counts = _confusion(gold, scores >= threshold)
    metrics = {name: float(metric.value(counts)) for name, metric in _LABEL_METRICS.items()}
    area = auc(gold, scores)
    return metrics if area is None else metrics | {"post_auc": area}


def span_metrics(examples: Sequence[Example], predictions: Sequence[Annotation]) -> Metrics:
    """The metrics of the marked characters and syllables: of all posts, and of those with one gold span or several."""
    counts = _counts(_SPAN_METRICS, examples, predictions)
    metrics = _values(_SPAN_METRICS, counts)
    spans = np.array([len(example.gold.spans or ()) for example in examples])
    for subset, posts in {"single_span": spans == 1, "multiple_spans": spans > 1}.items():
        if posts.any():
            values = _values(_SPAN_METRICS, {name: rows[posts] for name, rows in counts.items()})
            metrics |= {f"{subset}_{name}": values[name] for name in HEADLINE["spans"]}
    return metrics


def quad_metrics(examples: Sequence[Example], predictions: Sequence[Annotation], soft: bool = True) -> Metrics:
    """The F1 of quadruples at each level, with exact strings (hard) and with similar ones (soft)."""
    wanted = {name: metric for name, metric in _QUAD_METRICS.items() if soft or "_hard_" in name}
    return _values(wanted, _counts(wanted, examples, predictions))


def macro_f1(gold: Array, predicted: Array) -> float:
    """The mean F1 of those of the two classes that occur, as scikit-learn computes it."""
    return float(_macro_f1(_confusion(gold, predicted)))


def auc(gold: Sequence[bool] | Array, scores: Sequence[float] | Array) -> float | None:
    """The area under the ROC curve, in percent: how often a positive outscores a negative, with a tie as half.

    None when one of the classes is absent.
    """
    positive, values = np.asarray(gold, bool), np.asarray(scores, float)
    positives, negatives = values[positive], np.sort(values[~positive])
    if not len(positives) or not len(negatives):
        return None
    below, not_above = negatives.searchsorted(positives, "left"), negatives.searchsorted(positives, "right")
    return float(100 * (below + not_above).mean() / 2 / len(negatives))


def _counts(
    metrics: dict[str, Metric], examples: Sequence[Example], predictions: Sequence[Annotation]
) -> dict[str, Array]:
    """The counts of metrics that need no threshold. What several of them count is counted once."""
    distinct = {metric.count: metric for metric in metrics.values()}
    counted = {count: metric.counts(examples, predictions, 0) for count, metric in distinct.items()}
    return {name: counted[metric.count] for name, metric in metrics.items()}


def _values(metrics: dict[str, Metric], counts: dict[str, Array]) -> Metrics:
    """The value of each metric's summed counts, or 0 without posts."""
    return {name: float(metrics[name].value(rows.sum(0))) if len(rows) else 0.0 for name, rows in counts.items()}


# Values. A confusion is four counts: true positives, true negatives, false positives and false negatives.
TP, TN, FP, FN = range(4)


def _confusion(gold: Array, predicted: Array) -> Array:
    both, in_gold, in_predicted = (np.count_nonzero(marks) for marks in (gold & predicted, gold, predicted))
    return np.array([both, len(gold) - in_gold - in_predicted + both, in_predicted - both, in_gold - both])


def _percent(part: list[int], whole: list[int]) -> Value:
    """The value that is the sum of some counts as a percentage of the sum of others, or 0 where those are none."""
    return lambda counts: 100 * counts[..., part].sum(-1) / np.maximum(counts[..., whole].sum(-1), 1)


def _macro(of_positives: Value, confusion: Array) -> Array:
    """The mean of a value over those of the two classes that occur, in the gold or in the predictions."""
    by_class = np.stack([confusion, confusion[..., [TN, TP, FN, FP]]])
    classes = by_class[..., [TP, FP, FN]].any(-1).sum(0)
    return np.where(classes, of_positives(by_class).sum(0) / np.maximum(classes, 1), 100)


_precision, _recall, _f1 = _percent([TP], [TP, FP]), _percent([TP], [TP, FN]), _percent([TP, TP], [TP, TP, FP, FN])
_macro_precision, _macro_recall, _macro_f1 = (partial(_macro, value) for value in (_precision, _recall, _f1))


# Counts.
def _count_flag(example: Example, prediction: Annotation, threshold: float) -> Sequence[float]:
    return list(_confusion(np.array([bool(example.gold.score)]), np.array([(prediction.score or 0) >= threshold])))


def _marked(text: str, spans: Iterable[Span] | None) -> bytearray:
    """A byte for each character: 1 inside a span."""
    marked = bytearray(len(text))
    for span in spans or ():
        marked[span.start : span.end] = b"\1" * (span.end - span.start)
    return marked


def _count_characters(example: Example, prediction: Annotation, threshold: float) -> Sequence[float]:
    """The post's own F1, and 1: this metric is a mean over posts."""
    gold, predicted = _marked(example.text, example.gold.spans), _marked(example.text, prediction.spans)
    return macro_f1(np.frombuffer(gold, bool), np.frombuffer(predicted, bool)) / 100, 1


def _count_syllables(example: Example, prediction: Annotation, threshold: float) -> Sequence[float]:
    syllables = [slice(*match.span()) for match in re.finditer(r"\S+", example.text)]

    def touched(annotation: Annotation) -> Array:
        marked = _marked(example.text, annotation.spans)
        return np.array([1 in marked[syllable] for syllable in syllables], bool)

    return list(_confusion(touched(example.gold), touched(prediction)))


Item = tuple[tuple[str, ...], Hashable]
"""A quadruple seen at one level: the strings, which may match softly, and the labels, which must be equal."""


def _strings(quad: Quad) -> tuple[str, str]:
    return quad.target.text if quad.target else "NULL", quad.argument.text


LEVELS: dict[str, Callable[[Quad], Item]] = {
    "target": lambda quad: (_strings(quad)[:1], None),
    "argument": lambda quad: (_strings(quad)[1:], None),
    "pair": lambda quad: (_strings(quad), None),
    "triple": lambda quad: (_strings(quad), quad.hateful),
    "quadruple": lambda quad: (_strings(quad), (quad.hateful, frozenset(quad.groups))),
    # STATE ToxiCN's own script compares the groups as written, so their order counts.
    "quadruple_literal": lambda quad: (_strings(quad), (quad.hateful, quad.groups)),
}


def _count_quads(level: str, soft: bool, example: Example, prediction: Annotation, threshold: float) -> Sequence[float]:
    """The confusion of a post's items. As in STATE ToxiCN's script, each prediction takes the first free match."""
    free, predicted = (
        [LEVELS[level](quad) for quad in quads or ()] for quads in (example.gold.quads, prediction.quads)
    )
    matches = 0
    for item in predicted:
        for gold in free:
            if gold == item or (soft and _similar(gold, item)):
                free.remove(gold)
                matches += 1
                break
    return matches, 0, len(predicted) - matches, len(free)


def _similar(gold: Item, predicted: Item) -> bool:
    """Whether two items match softly. The ratio is not symmetric, and the script puts the gold string first."""
    pairs = zip(gold[0], predicted[0], strict=True)
    return gold[1] == predicted[1] and all(SequenceMatcher(None, *pair).ratio() >= 0.5 for pair in pairs)


_LABEL_METRICS = {
    "post_macro_f1": Metric(_count_flag, _macro_f1),
    "post_macro_precision": Metric(_count_flag, _macro_precision),
    "post_macro_recall": Metric(_count_flag, _macro_recall),
    "post_precision": Metric(_count_flag, _precision),
    "post_recall": Metric(_count_flag, _recall),
    "post_false_positive_rate": Metric(_count_flag, _percent([FP], [FP, TN])),
    "post_accuracy": Metric(_count_flag, _percent([TP, TN], [TP, TN, FP, FN])),
}
_SPAN_METRICS = {
    "character_macro_f1": Metric(_count_characters, _percent([0], [1])),
    "syllable_macro_f1": Metric(_count_syllables, _macro_f1),
    "syllable_macro_precision": Metric(_count_syllables, _macro_precision),
    "syllable_macro_recall": Metric(_count_syllables, _macro_recall),
}
_QUAD_METRICS = {
    f"{level}_{matching}_f1": Metric(partial(_count_quads, level, matching == "soft"), _f1)
    for level in LEVELS
    for matching in ("hard", "soft")
}
_QUAD_METRICS["quadruple_hard_precision"] = Metric(_QUAD_METRICS["quadruple_hard_f1"].count, _precision)
_QUAD_METRICS["quadruple_hard_recall"] = Metric(_QUAD_METRICS["quadruple_hard_f1"].count, _recall)
METRICS = _LABEL_METRICS | _SPAN_METRICS | _QUAD_METRICS
"""Every metric but `post_auc`, which ranks posts against each other and so has no counts that add."""
