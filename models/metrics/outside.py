"""The figures of the outside suite, in percent. docs/results.md defines them."""

from collections.abc import Sequence

import numpy as np

from uncloak.models.metrics.measures import Metrics, label_metrics
from uncloak.warehouse.records import GROUPS, Annotation, Example

PREVALENCES = (5, 10)
NAMED_GROUPS = GROUPS[:4]


def outside_metrics(examples: Sequence[Example], predictions: Sequence[Annotation], threshold: float) -> Metrics:
    """The share of harmless posts flagged and, where the set has abuse, how well that is found and explained."""
    labels = label_metrics(examples, predictions, threshold)
    recall, false_flags = labels["post_recall"], labels["post_false_positive_rate"]
    figures = {"posts": len(examples), "false_flags": false_flags}
    if examples and all(example.gold.score and example.gold.spans is not None for example in examples):
        character_f1 = _percent(list(map(_character_f1, examples, predictions)))
        return {"posts": len(examples), "recall": recall, "character_f1": character_f1}
    if "post_auc" not in labels:
        return figures
    figures |= {"auc": labels["post_auc"], "recall": recall}
    for percent in PREVALENCES:
        right, wrong = percent * recall, (100 - percent) * false_flags
        figures[f"precision_at_{percent}"] = 100 * right / (right + wrong) if right else 0.0

    pairs = list(zip(examples, predictions, strict=True))
    found = [(e, p) for e, p in pairs if e.gold.score and (p.score or 0) >= threshold]
    if any(p.all_spans() for _, p in found):
        figures["shows_words"] = _percent([bool(p.all_spans()) for _, p in found])
    attacks = [(e.gold.groups, p.groups) for e, p in found if e.gold.groups and p.groups is not None]
    if attacks:  # The likeliest of the four named groups must be the one that the set names.
        figures["group_right"] = _percent(
            [[g for g in said if g in NAMED_GROUPS][:1] == list(gold) for gold, said in attacks]
        )

    if functions := sorted({example.group for example in examples if example.group}):
        figures["macro_f1"] = labels["post_macro_f1"]
    for function in functions:
        right_or_not = [((p.score or 0) >= threshold) == e.gold.score for e, p in pairs if e.group == function]
        figures[f"accuracy/{function}"] = _percent(right_or_not)
    return figures


def _character_f1(example: Example, prediction: Annotation) -> float:
    """The toxic spans task's measure of one post: the F1 of its marked characters, or 1 if rightly none is marked."""
    gold, said = (
        {place for span in annotation.spans or () for place in range(span.start, span.end)}
        for annotation in (example.gold, prediction)
    )
    return 2 * len(gold & said) / (len(gold) + len(said)) if gold or said else 1.0


def _percent(marks: Sequence[float]) -> float:
    return 100 * float(np.mean(marks))
