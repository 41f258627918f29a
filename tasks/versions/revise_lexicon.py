"""Tasks of the lexicon loop: propose terms from the crawl, and give a trained model the accepted ones."""

import json
import logging
import shutil
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from uncloak.features.lang.zh.shapes import Shapes
from uncloak.lexicon_builder.build.everyday import everyday_words
from uncloak.lexicon_builder.build.merge_lists import merged_and_counted
from uncloak.lexicon_builder.build.revise import revised
from uncloak.lexicon_builder.llm.endpoint import Endpoint
from uncloak.lexicon_builder.mining.sample import mine_crawl
from uncloak.models.bundle import Bundle
from uncloak.models.metrics.measures import measure
from uncloak.models.training.operating_point import trained_post
from uncloak.tasks.prepare.lexicon import rejected_terms
from uncloak.tasks.prepare.split import in_split, stored_split
from uncloak.tasks.registry.promotion import predict
from uncloak.tasks.step import step
from uncloak.warehouse.inputs.examples import lexicon_table, read_lexicon
from uncloak.warehouse.inputs.featurizer_files import FeaturizerFiles
from uncloak.warehouse.records import Entry, Example
from uncloak.warehouse.review.term_proposals import accepted_terms
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.storage.store import Warehouse
from uncloak.warehouse.tables.review import PROPOSALS
from uncloak.warehouse.tables.training import LEXICONS

log = logging.getLogger(__name__)


def lexicon_of(bundle: Bundle) -> list[Entry]:
    """The lexicon that a bundle matches posts against."""
    return read_lexicon(FeaturizerFiles(bundle.featurizer).lexicon)


@step
def propose_terms(lang: str, bundles: Sequence[Path], with_llm: bool, settings: Settings) -> None:
    """Mine one language's scored posts for terms that the bundles lack, and store them for review."""
    warehouse = Warehouse(settings.home)
    models = list(map(Bundle, bundles))
    lexicon = [entry for bundle in models for entry in lexicon_of(bundle)]
    shapes = next((_shapes_of(bundle) for bundle in models if bundle.recipe.features.disguises), None)
    proposals = mine_crawl(warehouse, lang, lexicon, shapes)
    if proposals is None:
        log.info("No scored post in %s to mine", lang)
        return
    try:
        if with_llm:
            from uncloak.lexicon_builder.mining.definitions import define  # The client library is slow to import.

            proposals = define(proposals, Endpoint.from_env(), settings)
    finally:  # They can be reviewed without definitions.
        with warehouse.lock():
            warehouse.append(PROPOSALS, proposals.with_columns(mined_at=datetime.now(UTC)).to_arrow())
    log.info("Proposed %d terms in %s", len(proposals), lang)


@step
def derive_bundle(folder: Path, out: Path, settings: Settings) -> bool:
    """Write a copy of a bundle that has the reviewed terms, measured anew if it can be. False if none is new."""
    bundle, warehouse = Bundle(folder), Warehouse(settings.home)
    recipe, lineage, old = bundle.recipe, bundle.manifest.lineage, lexicon_of(bundle)
    rejected = rejected_terms(warehouse, recipe.lang)
    entries = revised(old, recipe.lang, accepted_terms(warehouse, recipe.lang), rejected)
    if entries == old:
        return False
    if not (examples := stored_split(bundle, settings)):
        log.info("The labelled posts of %s are not in this warehouse, so it is not measured again", lineage.name)
    entries = _counted(entries, bundle, in_split(examples, "train"))
    lexicon = warehouse.materialize(LEXICONS, entries, lambda: lexicon_table(entries))
    fingerprints, files = {"lexicon": lexicon.fingerprint}, {"lexicon": lexicon.path.name}
    lineage = replace(lineage, fingerprints=lineage.fingerprints | fingerprints, files=lineage.files | files)
    with bundle.derive(out) as copy:
        shutil.copyfile(lexicon.path, FeaturizerFiles(copy.featurizer).lexicon)
        copy.manifest = replace(copy.manifest, lineage=lineage, files=copy.checksums())
        copy.seal(copy.manifest)  # The predictor loads only a whole bundle.
        _measure(copy, examples, settings)
    return True


def _counted(entries: list[Entry], bundle: Bundle, train: Sequence[Example]) -> list[Entry]:
    """The entries as training would have them: new terms get their counts, and the everyday words like them."""
    recipe, had = bundle.recipe, {(entry.form, entry.term) for entry in lexicon_of(bundle)}
    new = merged_and_counted([entry for entry in entries if (entry.form, entry.term) not in had], train)
    if recipe.features.disguises:
        origin = recipe.lang, recipe.corpus, bundle.manifest.lineage.licence
        words = everyday_words(new, _shapes_of(bundle), train, *origin)
        new += [word for word in words if (word.form, word.term) not in had]
    return [*(entry for entry in entries if (entry.form, entry.term) in had), *new]


def _shapes_of(bundle: Bundle) -> Shapes:
    shapes: Shapes = json.loads(FeaturizerFiles(bundle.featurizer).shapes.read_bytes())
    return shapes


def _measure(bundle: Bundle, examples: Sequence[Example], settings: Settings) -> None:
    features = bundle.recipe.features
    if features.phrases or features.hits:  # The network reads the terms, so none of its figures still holds.
        bundle.manifest = replace(bundle.manifest, metrics={}, reliability={}, robustness={})
    for split in ("validation", "test"):
        if posts := in_split(examples, split):
            log.info("Measuring %s on %d %s posts", bundle.manifest.lineage.name, len(posts), split)
            predictions = predict(bundle, posts, settings)
            bundle.manifest.metrics[split] = measure(bundle.recipe.output, posts, predictions, trained_post(bundle))
