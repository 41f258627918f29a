"""Tiny built-in models, made from the bundled sample as the real ones are from their corpora."""

from contextlib import contextmanager
from dataclasses import replace
from unittest.mock import patch

from support.jobs import QUICK, make_job
from uncloak.flows.commands.demo import SAMPLE
from uncloak.models.hardware import Hardware
from uncloak.models.training.job_to_bundle import train
from uncloak.tasks.prepare import extra_texts, split
from uncloak.tasks.request import Request
from uncloak.warehouse.datasets.own_file import read_labelled

SMALL = [*QUICK, "epochs=12", "mix={}", "disguise.copies=0", "disguise.sample=1", "fast.epochs=0"]


@contextmanager
def sample_as_corpus():
    """A block in which the sample stands in for the public corpora, which would have to be downloaded."""

    def load_corpus(name, settings):
        file, output = {"cold": ("zh.jsonl", "labels"), "vihos": ("vi.jsonl", "spans")}[name]
        return [replace(example, corpus=name) for example in read_labelled(SAMPLE / file, output)]

    with patch.object(split, "load_corpus", load_corpus), patch.object(extra_texts, "load_corpus", load_corpus):
        yield


def teacher(recipe, backbone, settings, folder):
    """A full default model that also knows the sample's word list, as a team's own terms."""
    lists = ['lexicon.lists=["gazetteer"]', f"lexicon.files={SAMPLE / 'terms.csv'}", 'lexicon.allow=["废物利用"]']
    job = make_job(Request(recipe, backbone=backbone, overrides=[*SMALL, *lists]), settings, folder / "job")
    return train(job, folder / "bundle", Hardware.choose("cpu", "fp32"))
