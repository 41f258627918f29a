"""The task that gathers a training job in one folder."""

import json
import logging
import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from uncloak.features.featurizer import Featurizer
from uncloak.lexicon_builder.llm.private_store import private_folder
from uncloak.lexicon_builder.llm.proxy_labels import ProxyLabels
from uncloak.models.job import Job, Lineage
from uncloak.tasks.prepare.continuation import Continuation
from uncloak.tasks.prepare.extra_texts import unlabelled_texts
from uncloak.tasks.prepare.features import Inputs, feature_table
from uncloak.tasks.prepare.split import in_split
from uncloak.tasks.request import Plan
from uncloak.tasks.step import step
from uncloak.warehouse.datasets.data_check import check_data
from uncloak.warehouse.datasets.splits import balance
from uncloak.warehouse.fingerprint import fingerprint
from uncloak.warehouse.inputs.examples import extra_text_table, read_examples, read_extra_texts, read_lexicon
from uncloak.warehouse.inputs.featurizer_files import FeaturizerFiles
from uncloak.warehouse.inputs.windows import Features, glyph_table, read_glyphs
from uncloak.warehouse.licences import strictest
from uncloak.warehouse.records import Example
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.storage.atomic import atomic
from uncloak.warehouse.tables.training import FEATURES, GLYPHS, VARIANTS

log = logging.getLogger(__name__)


def job_folder(plan: Plan, inputs: Inputs, proxy: ProxyLabels | None, settings: Settings) -> Path:
    """The job's place in the home. The same recipe on the same inputs finds a killed run's checkpoints there."""
    name = fingerprint(plan.name, plan.recipe, [ref.fingerprint for ref in inputs.values()], proxy and proxy.labels)
    return (private_folder(settings) / "jobs" if proxy else settings.home.jobs) / name


@step
def write_job(
    plan: Plan,
    featurizer: Featurizer,
    inputs: Inputs,
    proxy: ProxyLabels | None,
    continuation: Continuation | None,
    folder: Path,
    settings: Settings,
) -> Job:
    """Write all that training needs but the backbone's weights, unless a killed run has left it there."""
    if Job(folder).description.exists():
        return Job(folder)
    examples = read_examples(inputs["split"].path)
    lineage = _lineage(plan, inputs, examples, proxy)
    log.info("Posts: %s", ", ".join(f"{count:,} {split}" for split, count in lineage.sizes.items()))
    log.info("Data check: %s", ", ".join(f"{name} {count:,}" for name, count in lineage.data_check.items()))
    with atomic(folder) as draft:
        job = Job(draft)
        files = FeaturizerFiles(job.featurizer)
        job.featurizer.mkdir(parents=True)
        job.describe(plan.recipe, continuation.lineage(lineage) if continuation else lineage)
        if continuation:
            continuation.add_to(job)
        featurizer.save(files)
        places = {"lexicon": files.lexicon, "glyphs": files.glyphs}
        for name, ref in inputs.items():
            shutil.copyfile(ref.path, places.get(name) or getattr(job, name))
        if continuation and plan.recipe.features.glyphs:  # The parent's stay as they were drawn.
            GLYPHS.write_version(glyph_table(read_glyphs(files.glyphs) | featurizer.tables.glyphs), files.glyphs)
        if proxy:
            job.proxy.write_text(json.dumps(proxy.labels))
        if unlabelled := unlabelled_texts(plan.recipe, examples, read_extra_texts(job.variants), settings):
            saved = Featurizer.load(plan.recipe.features, job.featurizer)  # It has the glyphs drawn so far.
            VARIANTS.write_version(extra_text_table(unlabelled, ()), job.unlabelled)
            FEATURES.write_version(feature_table(saved, [text.example for text in unlabelled]), job.unlabelled_features)
            if plan.recipe.features.glyphs:
                GLYPHS.write_version(glyph_table(saved.tables.glyphs), files.glyphs)
    return Job(folder)


def _lineage(plan: Plan, inputs: Inputs, examples: Sequence[Example], proxy: ProxyLabels | None) -> Lineage:
    return Lineage(
        name=plan.name,
        request=asdict(plan.request),
        dataset="+".join([plan.recipe.corpus, *plan.mixed_in]),
        licence=strictest([plan.licence, *(entry.licence for entry in read_lexicon(inputs["lexicon"].path))]),
        fingerprints={name: ref.fingerprint for name, ref in inputs.items()},
        files={name: ref.path.name for name, ref in inputs.items()},
        sizes=dict(Counter(str(example.split) for example in examples)),
        balance=balance(examples),
        data_check=check_data(examples, Features.read(inputs["features"].path, {})),
        languages=sorted({example.lang or plan.recipe.lang for example in in_split(examples, "train")}),
        proxy_totals=proxy.totals if proxy else {},
    )
