"""Training requests and jobs on the bundled sample, small enough to train in seconds."""

from unittest.mock import patch

from prefect import Task

from uncloak.flows.commands.demo import SAMPLE
from uncloak.flows.train import prepared_job
from uncloak.tasks.request import Request

QUICK = ["lexicon.lists=[]", "evaluate.outside=false", "train.batch_size=16"]
QUICK += ["rate=3e-3", "head_rate=3e-3", "patience=99", "epochs=2"]


def request(recipe, backbone, *overrides):
    data = SAMPLE / ("reclaim.jsonl" if recipe.startswith("reclaim") else f"{recipe[:2]}.jsonl")
    return Request(recipe, data=str(data), backbone=backbone, overrides=[*QUICK, *overrides])


def make_job(request, settings, folder):
    without_prefect = patch.object(Task, "__call__", lambda task, *arguments: task.fn(*arguments))
    with without_prefect, prepared_job(request.plan(), settings, folder) as job:
        return job
