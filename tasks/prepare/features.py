"""Tasks that materialize features and gather a training job."""

import json
import logging
import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache
from itertools import chain
from pathlib import Path

import pyarrow as pa

from uncloak.features.featurizer import VERSION, Featurizer
from uncloak.features.lang.zh.glyphs import extend_atlas
from uncloak.features.tokens.tokenizer import Tokenizer
from uncloak.lexicon_builder.llm.proxy_labels import ProxyLabels
from uncloak.models.encoders.backbone import fit_to_backbone
from uncloak.models.job import Job, Lineage
from uncloak.tasks.prepare.extra_texts import unlabelled_texts
from uncloak.tasks.prepare.lexicon import shapes_for
from uncloak.tasks.prepare.split import in_split
from uncloak.tasks.request import Plan
from uncloak.tasks.step import step
from uncloak.warehouse.datasets.data_check import check_data
from uncloak.warehouse.datasets.splits import balance
from uncloak.warehouse.inputs.examples import extra_text_table, read_examples, read_extra_texts, read_lexicon
from uncloak.warehouse.inputs.featurizer_files import FeaturizerFiles
from uncloak.warehouse.inputs.windows import Features, glyph_table
from uncloak.warehouse.licences import strictest
from uncloak.warehouse.records import Array, Example, ExtraText
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.storage.atomic import atomic
from uncloak.warehouse.storage.store import Ref, Warehouse
from uncloak.warehouse.tables.training import FEATURES, GLYPHS, VARIANTS

log = logging.getLogger(__name__)

PIECE = 5000


@dataclass(frozen=True)
class Prepared:
    split: Ref
    lexicon: Ref
    variants: Ref
    features: Ref
    variant_features: Ref
    glyphs: Ref | None

    def refs(self) -> dict[str, Ref]:
        return {name: ref for name, ref in vars(self).items() if ref}


def open_backbone(plan: Plan) -> tuple[Plan, Tokenizer]:
    """Proves that the backbone is there before anything is stored, and fits the plan's windows to it."""
    recipe = fit_to_backbone(plan.recipe)
    return replace(plan, recipe=recipe), Tokenizer(recipe.backbone, recipe.features)


@step
def materialize_features(
    plan: Plan, tokenizer: Tokenizer, split: Ref, lexicon: Ref, variants: Ref, settings: Settings
) -> Prepared:
    warehouse, wanted = Warehouse(settings.home), plan.recipe.features
    featurizer = cache(lambda: _learn(plan, tokenizer, split, lexicon, settings))

    def draw() -> pa.Table:
        atlas: dict[int, Array] = {}
        for ref in (features, disguised):
            extend_atlas(atlas, FEATURES.read(ref.path)["glyph_ids"].combine_chunks().flatten().unique().to_pylist())
        return glyph_table(atlas)

    inputs = (VERSION, split.fingerprint, lexicon.fingerprint, tokenizer.fingerprint(), wanted)
    features = warehouse.materialize(FEATURES, inputs, lambda: _rows(featurizer(), read_examples(split.path)))
    disguised = warehouse.materialize(
        FEATURES,
        (inputs, variants.fingerprint),
        lambda: _rows(featurizer(), _texts(read_extra_texts(variants.path))),
    )
    glyphs = (
        warehouse.materialize(GLYPHS, (features.fingerprint, disguised.fingerprint), draw) if wanted.glyphs else None
    )
    return Prepared(split, lexicon, variants, features, disguised, glyphs)


@step
def write_job(
    plan: Plan,
    tokenizer: Tokenizer,
    prepared: Prepared,
    folder: Path,
    settings: Settings,
    proxy: ProxyLabels | None = None,
) -> None:
    examples = read_examples(prepared.split.path)
    lineage = _lineage(plan, prepared, examples, proxy)
    log.info("Posts: %s", ", ".join(f"{count:,} {side}" for side, count in lineage.sizes.items()))
    log.info("Data check: %s", ", ".join(f"{name} {count:,}" for name, count in lineage.data_check.items()))
    with atomic(folder) as draft:
        job, assets = Job(draft), FeaturizerFiles(Job(draft).featurizer)
        job.featurizer.mkdir(parents=True)
        job.describe(plan.recipe, lineage)
        _learn(plan, tokenizer, prepared.split, prepared.lexicon, settings).save(assets)
        places = {"lexicon": assets.lexicon, "glyphs": assets.glyphs}
        for name, ref in prepared.refs().items():
            shutil.copyfile(ref.path, places.get(name) or getattr(job, name))
        if proxy:
            job.proxy.write_text(json.dumps(proxy.labels))
        if unlabelled := unlabelled_texts(plan.recipe, examples, read_extra_texts(job.variants), settings):
            _write_unlabelled(job, unlabelled)


def _write_unlabelled(job: Job, texts: Sequence[ExtraText]) -> None:
    featurizer = Featurizer.load(job.recipe.features, job.featurizer)
    VARIANTS.write_version(extra_text_table(texts, ()), job.unlabelled)
    FEATURES.write_version(_rows(featurizer, _texts(texts)), job.unlabelled_features)
    if job.recipe.features.glyphs:
        GLYPHS.write_version(glyph_table(featurizer.tables.glyphs), FeaturizerFiles(job.featurizer).glyphs)


def _learn(plan: Plan, tokenizer: Tokenizer, split: Ref, lexicon: Ref, settings: Settings) -> Featurizer:
    train = [example.text for example in in_split(read_examples(split.path), "train")]
    return Featurizer.learn(
        plan.recipe.features, tokenizer, read_lexicon(lexicon.path), shapes_for(plan.recipe, settings), train
    )


def _texts(variants: Sequence[ExtraText]) -> list[Example]:
    return [variant.example for variant in variants]


def _rows(featurizer: Featurizer, examples: Sequence[Example]) -> pa.Table:
    def featurize(piece: Sequence[Example]) -> Features:
        own_spans = [example.gold.spans if example.split == "train" else None for example in piece]
        return featurizer([example.text for example in piece], [example.bio for example in piece], own_spans)[0]

    pieces = (featurize(examples[first : first + PIECE]).posts for first in range(0, len(examples), PIECE))
    return Features(list(chain.from_iterable(pieces))).to_table()


def _lineage(plan: Plan, prepared: Prepared, examples: Sequence[Example], proxy: ProxyLabels | None) -> Lineage:
    return Lineage(
        name=plan.name,
        request=asdict(plan.request),
        dataset=plan.recipe.corpus,
        licence=strictest([plan.licence, *(entry.licence for entry in read_lexicon(prepared.lexicon.path))]),
        fingerprints={name: ref.fingerprint for name, ref in prepared.refs().items()},
        files={name: ref.path.name for name, ref in prepared.refs().items()},
        sizes=dict(Counter(str(example.split) for example in examples)),
        balance=balance(examples),
        data_check=check_data(examples, Features.read(prepared.features.path, {})),
        languages=sorted({example.lang or plan.recipe.lang for example in in_split(examples, "train")}),
        proxy_totals=proxy.totals if proxy else {},
    )
