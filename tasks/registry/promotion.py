"""Decides whether a new version may replace the champion."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import numpy as np

from uncloak.features.lang.languages import language
from uncloak.models.bundle import Bundle
from uncloak.models.hardware import Hardware
from uncloak.models.metrics.bootstrap import Comparison, Outcome, compare, compare_headline
from uncloak.models.metrics.delong import compare_auc
from uncloak.models.training import operating_point
from uncloak.models.training.calibration_curve import has_enough
from uncloak.models.training.operating_point import OperatingPoint, trained_post, trained_thresholds
from uncloak.tasks.predictor import Predictor
from uncloak.tasks.prepare.split import in_split, stored_split, text_keys
from uncloak.tasks.registry.versions import Registry, Version
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.inputs.examples import text_key
from uncloak.warehouse.inputs.featurizer_files import FeaturizerFiles
from uncloak.warehouse.records import Annotation, Array, Example, Output
from uncloak.warehouse.review.random_sample import random_sample
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.storage.store import Warehouse

log = logging.getLogger(__name__)

SLICE_POSTS = 1500
ENOUGH_POSTS = 100
_LEXICON = FeaturizerFiles(Bundle(Path()).featurizer).lexicon.as_posix()


@dataclass(frozen=True)
class Decision:
    """The result of a promotion check."""

    promoted: bool
    reason: str


def check_promotion(version: Version, registry: Registry, settings: Settings) -> Decision:
    """Whether a version may replace the champion. What cannot be compared is not promoted."""
    try:
        if champion := registry.find(version.name):
            return _against(champion, version, registry, settings)
        validation = Bundle(registry.bundle_folder(version)).manifest.metrics.get("validation", {})
        blind = " It flags none of the hateful validation posts." if validation.get("post_recall") == 0 else ""
        return Decision(True, f"There was no champion.{'' if version.reads_bio else blind}")
    except UncloakError as error:
        return Decision(False, f"It could not be compared with the champion. {error}")


def _against(champion: Version, version: Version, registry: Registry, settings: Settings) -> Decision:
    old, new = (Bundle(registry.bundle_folder(each)) for each in (champion, version))
    same_output = _output(champion, old) == _output(version, new)
    # A built-in model's output was not the team's choice, so any model that flags posts can take its place.
    replaces_built_in = old.is_student_alone and not version.reads_bio
    if not (same_output or replaces_built_in) or not set(champion.languages) <= set(version.languages):
        raise UncloakError(f"It gives {_task(version, new)}, and {champion} gives {_task(champion, old)}.")
    if _network(old) == _network(new):
        decision = Decision(True, f"It is the same network as {champion}.")
    else:
        decision = _by_measurement(champion, old, new, new.recipe.output if same_output else "labels", settings)
    if decision.promoted and (point := OperatingPoint.of(old)) and not OperatingPoint.of(new):
        return Decision(
            False,
            f"{decision.reason} But {champion} is calibrated to your crawl and this version is not, so its flags "
            f"would not meet your target. To replace it: uncloak calibrate {version} {point.asked}",
        )
    return decision


def _by_measurement(champion: Version, old: Bundle, new: Bundle, output: Output, settings: Settings) -> Decision:
    """The decision that the validation posts, the team's random sample and the identity probes give."""
    gives_flags = not champion.reads_bio
    validation = frozen_slice(old, new, settings)
    sample = _shared_sample(old, new, Warehouse(settings.home)) if gives_flags else []
    probes = identity_probes(champion.languages) if gives_flags else []
    labelled = len(validation) + len(sample)
    if not labelled and _network(old, but=_LEXICON) != _network(new, but=_LEXICON):
        raise UncloakError("This warehouse has no validation post or random sample that neither of them trained on.")
    sets = validation, sample, probes
    log.info("Comparing with %s on %d validation posts, %d random posts and %d probes", champion, *map(len, sets))
    on_validation, on_sample, on_probes = zip(*(_outcomes(each, sets, settings) for each in (old, new)), strict=True)

    findings = _Findings()
    is_better_on_crawl = bool(sample) and findings.add_crawl(sample, *on_sample)
    if validation:
        # The team's crawl counts for more than a corpus does, but its sample says nothing of spans or quadruples.
        is_outweighed = is_better_on_crawl and output == "labels"
        findings.add(compare_headline(output, validation, *on_validation), decides=not is_outweighed)
    if probes:
        findings.add(compare("harmless identity mentions left alone", ["post_accuracy"], probes, *on_probes))
    old_flags, new_flags = (any(map(_flags_any, each)) for each in zip(on_validation, on_sample, strict=True))
    if gives_flags and labelled and not new_flags:
        (findings.losses if old_flags else findings.others).append(f"it flags none of the {labelled:,} labelled posts")
    if 0 < labelled < ENOUGH_POSTS:
        findings.others.append("so few labelled posts show only a large difference")
    if gives_flags and (unprobed := [code for code in champion.languages if not language(code).identity_probes]):
        findings.others.append(f"identity mentions were not checked: no identity_probes.toml for {', '.join(unprobed)}")

    if findings.losses:
        verdict = f"It is worse than {champion}"
    elif is_better_on_crawl:
        verdict = f"It is better than {champion} on your crawl"
    elif labelled:
        verdict = f"It is no worse than {champion}"
    else:
        verdict = f"It is the same network as {champion}, with another lexicon"
    return Decision(not findings.losses, f"{verdict}: {'; '.join(findings.losses + findings.others)}.")


@dataclass
class _Findings:
    """What the comparisons showed. Any of the `losses` holds the new version back."""

    losses: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)

    def add(self, comparison: Comparison, decides: bool = True) -> None:
        """Note a comparison. Unless it decides, losing it holds nothing back."""
        (self.losses if decides and comparison.lost else self.others).append(str(comparison))

    def add_crawl(self, sample: Sequence[Example], old: Outcome, new: Outcome) -> bool:
        """Note the comparison on the random sample, and say whether the new version wins it beyond chance."""
        hateful, before, after = labels_of(sample), scores_of(old.predictions), scores_of(new.predictions)
        self.add(comparison := compare_auc("AUC in your random sample", hateful, before, after))
        look_inverted = comparison.old <= 50  # Then the reviews are in doubt, and so is a model that learned them.
        return compare_auc("the reverse", hateful, after, before).at_best < 0 and not look_inverted


def frozen_slice(old: Bundle, new: Bundle, settings: Settings) -> list[Example]:
    """Validation posts that neither trained on nor keeps for its test.

    They are the champion's, with its labels, so that bad new data cannot vouch for itself. The new version's own are
    added only where few of those are left.
    """
    barred = {key for bundle in (old, new) for split in ("train", "test") for key in text_keys(bundle, split)}
    chosen: dict[str, Example] = {}
    for bundle in (old, new):
        if len(chosen) < ENOUGH_POSTS:
            chosen = {text_key(e.text): e for e in in_split(stored_split(bundle, settings), "validation")} | chosen
            chosen = {key: example for key, example in chosen.items() if key not in barred}
    return [chosen[key] for key in sorted(chosen)[:SLICE_POSTS]]  # Keys are hashes: a fixed, random order.


def _shared_sample(old: Bundle, new: Bundle, warehouse: Warehouse) -> list[Example]:
    """The team's reviewed random posts that can measure both. Empty if they are too few."""
    with suppress(UncloakError):
        sample = random_sample(warehouse, old.languages, text_keys(old, "train") | text_keys(new, "train"))
        if has_enough(labels_of(sample)):
            return sample
    return []


def identity_probes(languages: Sequence[str]) -> list[Example]:
    """The harmless posts that mention an identity, in each of the languages."""
    return [Example(text, Annotation(0.0), "identity") for code in languages for text in language(code).identity_probes]


def predict(bundle: Bundle, examples: Sequence[Example], settings: Settings) -> list[Annotation]:
    """The full model's predictions, since it decides near any threshold. A fast tier has its own limits and audit."""
    hardware = Hardware.choose(settings.device, settings.precision)
    return Predictor(bundle.folder, hardware, fast_tier=False).predict(examples)


def scores_of(predictions: Sequence[Annotation]) -> Array:
    """The score of each prediction."""
    return np.array([prediction.score or 0 for prediction in predictions], float)


def labels_of(examples: Sequence[Example]) -> Array:
    """Whether each post is hateful."""
    return np.array([bool(example.gold.score) for example in examples], bool)


def _outcomes(bundle: Bundle, sets: Sequence[Sequence[Example]], settings: Settings) -> list[Outcome]:
    """The bundle's outcome on each set of posts. It is loaded once for all of them."""
    predictions = iter(predict(bundle, [post for posts in sets for post in posts], settings))
    return [Outcome(list(islice(predictions, len(posts))), trained_post(bundle)) for posts in sets]


def _flags_any(outcome: Outcome) -> bool:
    return bool((scores_of(outcome.predictions) >= outcome.threshold).any())


def _network(bundle: Bundle, but: str = "") -> object:
    """Equal for bundles that differ only in their calibration to the crawl, and in the file `but`."""
    files = bundle.manifest.files.items()
    checksums = {name: checksum for name, checksum in files if name not in (operating_point.FILE, but)}
    return checksums, trained_thresholds(bundle)


def _output(version: Version, bundle: Bundle) -> str:
    if version.reads_bio:
        return "non-derogatory use" if bundle.recipe.dual.lift else "reclaimed use"
    return bundle.recipe.output


def _task(version: Version, bundle: Bundle) -> str:
    return f"{_output(version, bundle)} for {', '.join(version.languages)}"
