"""How a model fares on disguised posts and on HateCheck."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from uncloak.models.metrics.measures import HEADLINE, Metrics, measure
from uncloak.warehouse.records import Annotation, Example, ExtraText, Output

Judged = Sequence[tuple[ExtraText, Annotation]]


def robustness_table(
    output: Output, threshold: float, judged: Judged, originals: dict[int | None, tuple[Example, Annotation]]
) -> dict[str, Metrics]:
    """A row for each kind of disguise, beside the same posts as they were written; then HateCheck's accuracies."""

    def quality(pairs: Sequence[tuple[Example, Annotation]]) -> Metrics:
        metrics = measure(output, [e for e, _ in pairs], [p for _, p in pairs], threshold, soft=False)
        return {name: metrics[name] for name in HEADLINE[output]}

    disguised, right = defaultdict(list), defaultdict(list)
    for (example, name, origin), prediction in judged:
        if origin is None:
            function, _, target = name.partition("/")
            for row in ("all", f"function/{function}", *([f"target/{target}"] if target else [])):
                right[f"{example.corpus}/{row}"].append(((prediction.score or 0) >= threshold) == example.gold.score)
        else:
            by_others = example.corpus != originals[origin][0].corpus
            disguised[f"{example.corpus}/{name}" if by_others else name].append(
                ((example, prediction), originals[origin])
            )
    table = {}
    for name, pairs in disguised.items():
        clean = {f"clean_{key}": value for key, value in quality([original for _, original in pairs]).items()}
        table[name] = {"posts": len(pairs), **quality([copy for copy, _ in pairs]), **clean}
    return table | {
        name: {"posts": len(marks), "accuracy": 100 * fmean(marks)} for name, marks in sorted(right.items())
    }
