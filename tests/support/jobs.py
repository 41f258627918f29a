"""Training requests and jobs on the bundled sample, small enough to train in seconds."""

from dataclasses import replace
from unittest.mock import patch

from prefect import Task

from uncloak.flows.commands.demo import SAMPLE
from uncloak.flows.train import prepared_job
from uncloak.models.hardware import Hardware
from uncloak.models.training.job_to_bundle import train
from uncloak.tasks.registry.versions import bundle_digest
from uncloak.tasks.request import Parent, Request

QUICK = ["lexicon.lists=[]", "evaluate.outside=false", "train.batch_size=16"]
QUICK += ["rate=3e-3", "head_rate=3e-3", "patience=99", "epochs=2"]


def request(recipe, backbone, *overrides):
    data = SAMPLE / ("reclaim.jsonl" if recipe.startswith("reclaim") else f"{recipe[:2]}.jsonl")
    return Request(recipe, data=str(data), backbone=backbone, overrides=[*QUICK, *overrides])


def make_job(request, settings, folder, parent=None):
    without_prefect = patch.object(Task, "__call__", lambda task, *arguments: task.fn(*arguments))
    with without_prefect, prepared_job(replace(request.plan(), parent=parent), settings, folder) as job:
        return job


def retrained(bundle, request, retrain, settings, folder):
    """The bundle that a retraining makes from this one, as `parent/1`."""
    parent = Parent("parent/1", bundle_digest(bundle.folder), bundle.folder, retrain)
    return train(make_job(request, settings, folder / "job", parent), folder / "bundle", Hardware.choose("cpu", "fp32"))
