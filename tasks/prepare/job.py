"""The steps from a plan to a job, in order."""

from dataclasses import dataclass
from pathlib import Path

from uncloak.features.tokens.tokenizer import Tokenizer
from uncloak.lexicon_builder.llm.proxy_labels import ProxyLabels, private_folder
from uncloak.tasks.prepare.extra_texts import disguise_posts
from uncloak.tasks.prepare.features import Prepared, materialize_features, open_backbone, write_job
from uncloak.tasks.prepare.lexicon import build_lexicon
from uncloak.tasks.prepare.proxy_labels import proxy_labels, settle_proxy_source
from uncloak.tasks.prepare.split import split_posts
from uncloak.tasks.request import Plan
from uncloak.warehouse.fingerprint import fingerprint
from uncloak.warehouse.settings import Settings


@dataclass(frozen=True)
class Preparation:
    plan: Plan
    tokenizer: Tokenizer
    prepared: Prepared
    proxy: ProxyLabels | None

    def job_folder(self, settings: Settings) -> Path:
        """The same recipe on the same inputs lands in the same folder, where a killed run left its checkpoints."""
        inputs = [ref.fingerprint for ref in self.prepared.refs().values()]
        name = fingerprint(self.plan.name, self.plan.recipe, inputs, self.proxy and self.proxy.labels)
        return private_folder(settings) / "jobs" / name if self.proxy else settings.home.jobs / name

    def write(self, folder: Path, settings: Settings) -> None:
        write_job(self.plan, self.tokenizer, self.prepared, folder, settings, self.proxy)


def prepare(plan: Plan, settings: Settings) -> Preparation:
    plan, tokenizer = open_backbone(settle_proxy_source(plan))
    split = split_posts(plan, settings)
    lexicon = build_lexicon(plan, split, settings)
    variants = disguise_posts(plan, split, lexicon, settings)
    prepared = materialize_features(plan, tokenizer, split, lexicon, variants, settings)
    return Preparation(plan, tokenizer, prepared, proxy_labels(plan, split, settings))
