"""Metrics for each kind of annotation, in percent. docs/results.md defines them."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from difflib import SequenceMatcher
from statistics import fmean

import numpy as np

from uncloak.warehouse.records import Annotation, Array, Example, Output, Quad, Span

Metrics = dict[str, float]

HEADLINE: dict[Output, tuple[str, ...]] = {
    "labels": ("post_macro_f1",),
    "spans": ("character_macro_f1", "syllable_macro_f1"),
    "quads": ("quadruple_hard_f1",),
}
"""Epochs and thresholds are chosen on the mean of these."""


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
    return fmean(metrics[name] for name in HEADLINE[output])


def _percent(part: float, whole: float) -> float:
    return float(100 * part / whole) if whole else 0.0


def macro_f1(gold: Array, predicted: Array) -> float:
    """The mean F1 of those of the two classes that occur, as scikit-learn computes it."""
    both, errors = int(np.count_nonzero(gold & predicted)), int(np.count_nonzero(gold != predicted))
    right = (both, len(gold) - both - errors)
    return fmean([_percent(2 * hits, 2 * hits + errors) for hits in right if hits or errors] or [100.0])


def label_metrics(examples: Sequence[Example], predictions: Sequence[Annotation], threshold: float) -> Metrics:
    gold = np.array([bool(example.gold.score) for example in examples])
    flagged = np.array([(prediction.score or 0) >= threshold for prediction in predictions])
    return {
        "post_macro_f1": macro_f1(gold, flagged),
        "post_precision": _percent((gold & flagged).sum(), flagged.sum()),
        "post_recall": _percent((gold & flagged).sum(), gold.sum()),
        "post_false_positive_rate": _percent((~gold & flagged).sum(), (~gold).sum()),
        "post_accuracy": _percent((gold == flagged).sum(), len(gold)),
    }


def span_metrics(examples: Sequence[Example], predictions: Sequence[Annotation]) -> Metrics:
    per_post, syllables = [], []
    for example, prediction in zip(examples, predictions, strict=True):
        gold, predicted = (_characters(example.text, each.spans or ()) for each in (example.gold, prediction))
        per_post.append(macro_f1(np.frombuffer(gold, bool), np.frombuffer(predicted, bool)))
        extents = (slice(*match.span()) for match in re.finditer(r"\S+", example.text))
        syllables += [(1 in gold[extent], 1 in predicted[extent]) for extent in extents]
    pooled = np.array(syllables, bool).reshape(-1, 2)
    return {"character_macro_f1": fmean(per_post), "syllable_macro_f1": macro_f1(pooled[:, 0], pooled[:, 1])}


def _characters(text: str, spans: Iterable[Span]) -> bytearray:
    marked = bytearray(len(text))
    for span in spans:
        marked[span.start : span.end] = b"\1" * (span.end - span.start)
    return marked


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


def quad_metrics(examples: Sequence[Example], predictions: Sequence[Annotation], soft: bool = True) -> Metrics:
    pairs = [(e.gold.quads or (), p.quads or ()) for e, p in zip(examples, predictions, strict=True)]
    total = sum(len(gold) + len(predicted) for gold, predicted in pairs)
    metrics: Metrics = {}
    for level, item in LEVELS.items():
        items = [(list(map(item, gold)), list(map(item, predicted))) for gold, predicted in pairs]
        hard = sum((Counter(gold) & Counter(predicted)).total() for gold, predicted in items)
        metrics[f"{level}_hard_f1"] = _percent(2 * hard, total)
        if soft:
            metrics[f"{level}_soft_f1"] = _percent(2 * sum(_soft_matches(*post) for post in items), total)
    return metrics


def _soft_matches(gold: list[Item], predicted: list[Item]) -> int:
    """Each prediction takes the first free gold item that is similar. Exact matches are made first."""
    exact = Counter(gold) & Counter(predicted)
    free = list((Counter(gold) - exact).elements())
    for strings, labels in (Counter(predicted) - exact).elements():
        for item in free:
            pairs = zip(strings, item[0], strict=True)
            if labels == item[1] and all(SequenceMatcher(None, ours, theirs).ratio() >= 0.5 for ours, theirs in pairs):
                free.remove(item)
                break
    return len(gold) - len(free)
