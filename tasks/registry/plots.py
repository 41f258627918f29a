"""The plots of a training and of a calibration."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from uncloak.models.training.calibration_curve import CalibrationCurve
from uncloak.warehouse.records import SPLIT_NAMES


def curves(curve: Sequence[Mapping[str, float]], metrics: Sequence[str]) -> Figure:
    """The training loss and the given validation metrics, by epoch."""
    figure = Figure(figsize=(9, 3.5), layout="constrained")
    loss, quality = figure.subplots(1, 2)
    epochs = range(1, len(curve) + 1)
    loss.plot(epochs, [point["train_loss"] for point in curve], marker="o")
    for name in metrics:
        quality.plot(epochs, [point[f"validation_{name}"] for point in curve], marker="o", label=name)
    quality.legend()
    for axes, title in ((loss, "Training loss"), (quality, "Validation F1")):
        axes.set(title=title, xlabel="Epoch")
        axes.locator_params(axis="x", integer=True)
    return figure


def split_balance(balance: Mapping[str, Mapping[str, float]]) -> Figure:
    """The share of each kind of post in each split."""
    rows = {row: shares for row, shares in balance.items() if max(shares.values()) >= 0.5}
    figure = Figure(figsize=(8, 1.2 + 0.35 * len(rows)), layout="constrained")
    axes = figure.subplots()
    splits = [split for split in SPLIT_NAMES if any(split in shares for shares in rows.values())]
    for place, split in enumerate(splits):
        axes.barh(np.arange(len(rows)) + 0.28 * (place - 1), [s[split] for s in rows.values()], 0.28, label=split)
    axes.set_yticks(range(len(rows)), list(rows))
    axes.set(title="Balance of the split", xlabel="% of the split's posts")
    axes.invert_yaxis()
    axes.legend()
    return figure


def reliability(splits: Mapping[str, Sequence[Mapping[str, float]]]) -> Figure:
    """The reliability diagram of each split: scores against the share of positive posts."""
    figure = Figure(figsize=(5, 5), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], ":", color="grey")
    for split, bins in splits.items():
        axes.plot([row["score"] for row in bins], [row["positive"] for row in bins], marker="o", label=split)
    axes.set(title="Reliability", xlabel="Mean score", ylabel="Share of posts that are positive")
    axes.legend()
    return figure


def calibration(curve: CalibrationCurve, marks: Mapping[str, float]) -> Figure:
    """Precision, recall and flags a day by threshold, with a line at each of the named thresholds."""
    figure = Figure(figsize=(9, 3.5), layout="constrained")
    quality, workload = figure.subplots(1, 2)
    thresholds = np.linspace(0.01, 0.99, 197)
    rows = [curve.at(threshold) for threshold in thresholds]
    quality.plot(thresholds, [100 * row.precision for row in rows], label="precision")
    quality.plot(thresholds, [100 * row.recall for row in rows], label="recall")
    workload.plot(thresholds, [row.flags_per_day for row in rows], color="C2")
    titles = f"Percent, on {len(curve.hateful):,} random posts", f"Flags a day, of {curve.per_day:,.0f} posts"
    for axes, title in zip((quality, workload), titles, strict=True):
        for (name, threshold), style in zip(marks.items(), (":", "--"), strict=False):
            axes.axvline(threshold, color="grey", linestyle=style, label=name)
        axes.set(title=title, xlabel="Threshold", xlim=(0, 1), ylim=(0, None))
        axes.grid(alpha=0.3)
    quality.legend()
    return figure
