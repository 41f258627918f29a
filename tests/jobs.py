"""Training requests and jobs on the bundled sample, small enough to train in seconds."""

from uncloak.flows.demo import SAMPLE
from uncloak.models.job import Job
from uncloak.tasks.datasets import build_lexicon, split_posts
from uncloak.tasks.featurizing import materialize_features, open_backbone, write_job
from uncloak.tasks.request import Request

QUICK = ["lexicon.lists=[]", "rate=3e-3", "head_rate=3e-3", "patience=99", "train.batch_size=16", "epochs=2"]


def request(recipe, backbone, *overrides):
    data = SAMPLE / f"{recipe[:2]}.jsonl"
    return Request(recipe, data=str(data), backbone=backbone, overrides=[*QUICK, *overrides])


def make_job(request, settings, folder):
    plan, tokenizer = open_backbone(request.plan())
    split = split_posts.fn(plan, settings)
    prepared = materialize_features.fn(plan, tokenizer, split, build_lexicon.fn(plan, split, settings), settings)
    write_job.fn(plan, tokenizer, prepared, folder)
    return Job(folder)
