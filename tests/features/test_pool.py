"""Featurizing in several processes."""

import signal
import subprocess
import sys
from concurrent.futures import BrokenExecutor
from dataclasses import astuple
from multiprocessing import active_children

import numpy as np
import pytest

from uncloak.features.featurizer import Featurizer
from uncloak.features.lang.zh.shapes import NO_SHAPES
from uncloak.features.pool import FeaturizerPool
from uncloak.features.tokens.tokenizer import Tokenizer
from uncloak.warehouse.inputs.recipe_sections import FeatureSettings
from uncloak.warehouse.records import Entry

TEXTS = ["你这个废物", "", "今天天气很好" * 9, "@甲 [doge]废物 idiot", "鑫垚", "hello"]
CHUNKS = [[(text, None), (text[::-1], "我们")] for text in TEXTS]
LEXICON = [Entry("废物", "phrase", "zh", "list", "MIT", ("others",), total_count=1)]


def featurizer_for(backbone, **channels):
    settings = FeatureSettings(window=32, overlap=4, markup=True, **channels)
    return Featurizer.learn(settings, Tokenizer(backbone["bert"], settings), LEXICON, NO_SHAPES, TEXTS)


def children():
    return [child for child in active_children() if child.name.startswith("ForkProcess")]


@pytest.mark.parametrize("channels", [{"glyphs": True, "phrases": True, "english": True}, {"hits": True}])
def test_processes_give_what_one_featurizer_does(backbone, channels):
    pool, alone = FeaturizerPool(featurizer_for(backbone, **channels), 2), featurizer_for(backbone, **channels)
    found = list(pool.map(CHUNKS))
    assert len(children()) == 2
    for chunk, (features, hits) in zip(CHUNKS, found, strict=True):
        expected, expected_hits = alone(*zip(*chunk, strict=True))
        assert hits == expected_hits
        np.testing.assert_equal(*([list(map(astuple, post)) for post in each.posts] for each in (features, expected)))
    np.testing.assert_equal(found[-1][0].glyphs, alone.tables.glyphs)  # The model may hold posts back until the last.
    pool.close()
    assert not children()


def test_a_killed_process_is_replaced(backbone):
    pool = FeaturizerPool(featurizer_for(backbone), 2)
    list(pool.map(CHUNKS))
    for child in children():
        child.kill()
    with pytest.raises(BrokenExecutor):
        list(pool.map(CHUNKS))
    assert len(list(pool.map(CHUNKS))) == len(CHUNKS)
    pool.close()
    assert not children()


KILLED_WITH_A_POOL = """
import os, signal, types
from uncloak.features.pool import FeaturizerPool
from uncloak.warehouse.inputs.windows import Features

def featurizer(texts, bios):
    return Features([]), []

featurizer.tables = types.SimpleNamespace(glyphs={})
pool = FeaturizerPool(featurizer, 2)
list(pool.map([[("a", None)], [("b", None)]]))
os.kill(os.getpid(), signal.SIGKILL)
"""


def test_the_processes_end_with_a_killed_parent():
    """They hold its output open, as they do its locks, so this would wait for them."""
    killed = subprocess.run([sys.executable, "-c", KILLED_WITH_A_POOL], capture_output=True, timeout=60)
    assert killed.returncode == -signal.SIGKILL, killed.stderr
