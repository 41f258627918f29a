"""Tasks that materialize features and gather a training job."""

import logging
import shutil
from collections import Counter
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import pyarrow as pa

from uncloak.features import featurizer
from uncloak.features.glyphs import extend_atlas
from uncloak.features.tokens import Tokenizer
from uncloak.models.encoder import fit_to_backbone
from uncloak.models.job import Job, Lineage
from uncloak.tasks.request import Plan
from uncloak.tasks.step import step
from uncloak.warehouse import tables
from uncloak.warehouse.assets import Assets
from uncloak.warehouse.atomic import atomic
from uncloak.warehouse.data_check import check_data
from uncloak.warehouse.examples import read_examples, read_lexicon
from uncloak.warehouse.licences import strictest
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.splits import balance
from uncloak.warehouse.store import Ref, Warehouse
from uncloak.warehouse.windows import Array, Features, glyph_table

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Prepared:
    split: Ref
    lexicon: Ref
    features: Ref
    glyphs: Ref | None

    def refs(self) -> dict[str, Ref]:
        return {name: ref for name, ref in vars(self).items() if ref}


def open_backbone(plan: Plan) -> tuple[Plan, Tokenizer]:
    """Proves that the backbone is there before anything is stored, and fits the plan's windows to it."""
    recipe = fit_to_backbone(plan.recipe)
    return replace(plan, recipe=recipe), Tokenizer(recipe.backbone, recipe.features.lowercase)


@step
def materialize_features(plan: Plan, tokenizer: Tokenizer, split: Ref, lexicon: Ref, settings: Settings) -> Prepared:
    warehouse, wanted = Warehouse(settings.home), plan.recipe.features

    def build() -> pa.Table:
        examples = read_examples(split.path)
        own_spans = [example.gold.spans if example.split == "train" else None for example in examples]
        featurize = featurizer.Featurizer(wanted, tokenizer, read_lexicon(lexicon.path))
        return featurize([example.text for example in examples], own_spans)[0].to_table()

    def draw() -> pa.Table:
        atlas: dict[int, Array] = {}
        extend_atlas(atlas, tables.FEATURES.read(features.path)["glyph_ids"].combine_chunks().flatten().to_pylist())
        return glyph_table(atlas)

    inputs = (featurizer.VERSION, split.fingerprint, lexicon.fingerprint, tokenizer.fingerprint(), wanted)
    features = warehouse.materialize(tables.FEATURES, inputs, build)
    glyphs = warehouse.materialize(tables.GLYPHS, features.fingerprint, draw) if wanted.glyphs else None
    return Prepared(split, lexicon, features, glyphs)


@step
def write_job(plan: Plan, tokenizer: Tokenizer, prepared: Prepared, folder: Path) -> None:
    examples, lexicon = read_examples(prepared.split.path), read_lexicon(prepared.lexicon.path)
    lineage = Lineage(
        name=plan.name,
        request=asdict(plan.request),
        dataset=plan.recipe.corpus,
        licence=strictest([plan.licence, *(entry.licence for entry in lexicon)]),
        fingerprints={name: ref.fingerprint for name, ref in prepared.refs().items()},
        files={name: ref.path.name for name, ref in prepared.refs().items()},
        sizes=dict(Counter(str(example.split) for example in examples)),
        balance=balance(examples),
        data_check=check_data(examples, Features.read(prepared.features.path, {})),
    )
    log.info("Posts: %s", ", ".join(f"{count:,} {side}" for side, count in lineage.sizes.items()))
    log.info("Data check: %s", ", ".join(f"{name} {count:,}" for name, count in lineage.data_check.items()))
    with atomic(folder) as draft:
        job = Job(draft)
        assets = Assets(job.featurizer)
        job.featurizer.mkdir(parents=True)
        job.describe(plan.recipe, lineage)
        featurizer.Featurizer(plan.recipe.features, tokenizer, ()).save(assets)
        places = {"split": job.split, "features": job.features, "lexicon": assets.lexicon, "glyphs": assets.glyphs}
        for name, ref in prepared.refs().items():
            shutil.copyfile(ref.path, places[name])
