"""Sums up repeated trainings, and tests a model against its baseline."""

import math
from collections.abc import Sequence
from statistics import fmean, stdev

import numpy as np
from scipy import stats

from uncloak.models.bundle import Manifest
from uncloak.models.metrics.measures import Metrics, headline, macro_f1
from uncloak.warehouse.records import Output


def summarise(output: Output, runs: Sequence[Manifest]) -> dict[str, Metrics]:
    """Mean and standard deviation of the test figures, with a row for always answering the commoner class."""
    rows = {"model": [headline(output, run.metrics["test"]) for run in runs]}
    if all("baseline_test" in run.metrics for run in runs):
        rows["baseline"] = [headline(output, run.metrics["baseline_test"]) for run in runs]
    if output == "labels":
        rows["majority"] = list(map(_majority_f1, runs))
    summary = {name: {"runs": len(runs), "mean_f1": fmean(f1), "spread": stdev(f1)} for name, f1 in rows.items()}
    if "baseline" in rows:
        overlap = fmean(run.lineage.sizes["test"] / run.lineage.sizes["train"] for run in runs)
        summary["model"]["p_against_baseline"] = corrected_t_test(
            np.subtract(rows["model"], rows["baseline"]).tolist(), overlap
        )
    return summary


def corrected_t_test(differences: Sequence[float], test_over_train: float) -> float:
    """The two-sided p-value of paired differences.

    Runs share most of their training posts, so the variance is widened as Nadeau and Bengio propose.
    """
    error = stdev(differences) * math.sqrt(1 / len(differences) + test_over_train)
    if not error:
        return 0.0 if fmean(differences) else 1.0
    return float(2 * stats.t.sf(abs(fmean(differences)) / error, len(differences) - 1))


def _majority_f1(run: Manifest) -> float:
    shares, posts = run.lineage.balance["hate: hate"], run.lineage.sizes["test"]
    return macro_f1(np.arange(posts) < round(shares["test"] * posts / 100), np.full(posts, shares["train"] > 50))
