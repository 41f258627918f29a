"""Decides whether a new version may replace the champion."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow.parquet as pq

from uncloak.features.lang.languages import language
from uncloak.models.bundle import Bundle
from uncloak.models.hardware import Hardware
from uncloak.models.metrics.bootstrap import Outcome, compare, compare_headline
from uncloak.models.training import operating_point
from uncloak.models.training.operating_point import OperatingPoint, trained_post, trained_thresholds
from uncloak.tasks.predictor import Predictor
from uncloak.tasks.registry.versions import Registry, Version
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.inputs.examples import read_examples, text_key
from uncloak.warehouse.inputs.featurizer_files import FeaturizerFiles
from uncloak.warehouse.records import Annotation, Example
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.storage.store import Warehouse
from uncloak.warehouse.tables.training import SPLITS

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
        champion = registry.find(version.name)
        return _against(champion, version, registry, settings) if champion else Decision(True, "There was no champion.")
    except UncloakError as error:
        return Decision(False, f"It could not be compared with the champion. {error}")


def _against(champion: Version, version: Version, registry: Registry, settings: Settings) -> Decision:
    old, new = (Bundle(registry.bundle_folder(each)) for each in (champion, version))
    same_output = (old.recipe.output, champion.reads_bio) == (new.recipe.output, version.reads_bio)
    # A built-in model's output was not the team's choice, so any model that flags posts can take its place.
    replaces_built_in = old.is_student_alone and not version.reads_bio
    if not (same_output or replaces_built_in) or not set(champion.languages) <= set(version.languages):
        raise UncloakError(f"It gives {_task(version, new)}, and {champion} gives {_task(champion, old)}.")
    if _network(old) == _network(new):
        findings = f"It is the same network as {champion}."
    else:
        examples = frozen_slice(old, new, Warehouse(settings.home))
        if not examples and _network(old, but=_LEXICON) != _network(new, but=_LEXICON):
            raise UncloakError("This warehouse has no validation post that neither of them trained on.")
        probes = [] if champion.reads_bio else identity_probes(champion.languages)  # Its flags do not mean hate.
        log.info("Comparing %s with %s on %d posts and %d probes", version, champion, len(examples), len(probes))
        outcomes = (_outcomes(bundle, examples, probes, settings) for bundle in (old, new))
        on_slice, on_probes = zip(*outcomes, strict=True)
        output = new.recipe.output if same_output else "labels"
        comparisons = [compare_headline(output, examples, *on_slice)] if examples else []
        if probes:
            comparisons.append(compare("harmless identity mentions left alone", ["post_accuracy"], probes, *on_probes))
        if losses := [comparison for comparison in comparisons if comparison.lost]:
            return Decision(False, f"It is worse than {champion}: {'; '.join(map(str, losses))}.")
        findings = f"It is no worse than {champion}: {'; '.join(map(str, comparisons))}."
        if not examples:
            findings = f"It is the same network as {champion}, with another lexicon."
        unprobed = [code for code in champion.languages if not language(code).identity_probes]
        if unprobed and not champion.reads_bio:
            findings += f" Identity mentions were not checked: no identity_probes.toml for {', '.join(unprobed)}."
    if (point := OperatingPoint.of(old)) and not OperatingPoint.of(new):
        return Decision(
            False,
            f"{findings} But {champion} is calibrated to your crawl and this version is not, so its flags would not "
            f"keep their precision. To replace it: uncloak calibrate {version} --precision {point.target:g}",
        )
    return Decision(True, findings)


def frozen_slice(old: Bundle, new: Bundle, warehouse: Warehouse) -> list[Example]:
    """Validation posts that neither trained on nor keeps for its test.

    They are the champion's, with its labels, so that bad new data cannot vouch for itself. The new version's own are
    added only where few of those are left.
    """
    elsewhere = [("split", "!=", "validation")]
    barred = {key for b in (old, new) for key in pq.read_table(b.splits, filters=elsewhere)["text_key"].to_pylist()}
    chosen: dict[str, Example] = {}
    for bundle in (old, new):
        split = warehouse.root / SPLITS.name / bundle.manifest.lineage.files["split"]
        if len(chosen) < ENOUGH_POSTS and split.exists():
            chosen = {text_key(e.text): e for e in read_examples(split) if e.split == "validation"} | chosen
            chosen = {key: example for key, example in chosen.items() if key not in barred}
    return [chosen[key] for key in sorted(chosen)[:SLICE_POSTS]]  # Keys are hashes: a fixed, random order.


def identity_probes(languages: Sequence[str]) -> list[Example]:
    """The harmless posts that mention an identity, in each of the languages."""
    return [Example(text, Annotation(0.0), "identity") for code in languages for text in language(code).identity_probes]


def predict(bundle: Bundle, examples: Sequence[Example], settings: Settings) -> list[Annotation]:
    """The full model's predictions, since it decides near any threshold. A fast tier has its own limits and audit."""
    hardware = Hardware.choose(settings.device, settings.precision)
    return Predictor(bundle.folder, hardware, fast_tier=False).predict(examples)


def _outcomes(
    bundle: Bundle, examples: Sequence[Example], probes: Sequence[Example], settings: Settings
) -> tuple[Outcome, Outcome]:
    predictions, threshold = predict(bundle, [*examples, *probes], settings), trained_post(bundle)
    return Outcome(predictions[: len(examples)], threshold), Outcome(predictions[len(examples) :], threshold)


def _network(bundle: Bundle, but: str = "") -> object:
    """Equal for bundles that differ only in their calibration to the crawl, and in the file `but`."""
    files = bundle.manifest.files.items()
    checksums = {name: checksum for name, checksum in files if name not in (operating_point.FILE, but)}
    return checksums, trained_thresholds(bundle)


def _task(version: Version, bundle: Bundle) -> str:
    output = "reclaimed use" if version.reads_bio else bundle.recipe.output
    return f"{output} for {', '.join(version.languages)}"
