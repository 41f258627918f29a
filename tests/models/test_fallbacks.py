"""Scoring where the int8 kernels or the GPU cannot run, and in a process that is not ours."""

import logging
import sys
from unittest.mock import Mock

import numba.core.caching
import numpy as np
import pytest
import torch

from uncloak.models import hardware
from uncloak.models.bundle import Bundle
from uncloak.models.encoders.backbone import Encoder
from uncloak.models.encoders.batch import Batch
from uncloak.models.families.registry import FAMILIES, student_of
from uncloak.models.hardware import Hardware
from uncloak.models.recipes.load import load_recipe
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.inputs.windows import Window

INT8 = Hardware(torch.device("cpu"), "int8")


@pytest.fixture(scope="module")
def bundle(backbone, tmp_path_factory):
    recipe, bundle = load_recipe("vi-spans", [f"backbone={backbone['bert']}"]), Bundle(tmp_path_factory.mktemp("b"))
    bundle.save_model(model := FAMILIES[recipe.family](recipe, Encoder.pretrained(recipe)))
    bundle.save_student(student_of(model))
    return bundle


@pytest.fixture
def warnings(monkeypatch):
    monkeypatch.setattr(logging.getLogger(hardware.__name__), "warning", (said := []).append)
    return said


def import_kernels_anew(monkeypatch):
    for name in ("attention", "kernels", "layer", "linear", "student"):
        monkeypatch.delitem(sys.modules, f"uncloak.models.encoders.int8.{name}", raising=False)
        monkeypatch.delattr(f"uncloak.models.encoders.int8.{name}", raising=False)


def no_numba(monkeypatch):
    import_kernels_anew(monkeypatch)
    monkeypatch.setitem(sys.modules, "numba", None)


def no_writable_cache(monkeypatch):
    import_kernels_anew(monkeypatch)
    monkeypatch.setattr(numba.core.caching.CacheImpl, "_locator_classes", [])


def operator_takes_other_arguments(monkeypatch):
    monkeypatch.setattr(torch.ops.onednn, "qlinear_pointwise", Mock(side_effect=RuntimeError("no such overload")))


def operator_means_something_else(monkeypatch):
    real = torch.ops.onednn.qlinear_pointwise
    monkeypatch.setattr(torch.ops.onednn, "qlinear_pointwise", lambda *arguments: 100 * real(*arguments))


@pytest.mark.skipif(Hardware.choose("cpu").precision != "int8", reason="needs AVX2")
@pytest.mark.parametrize(
    "fault", [no_numba, no_writable_cache, operator_takes_other_arguments, operator_means_something_else]
)
def test_broken_int8_kernels_give_way_to_floating_point_and_say_so_once(bundle, fault, warnings, monkeypatch):
    ids = np.arange(5, 40, dtype=np.int32)
    batch = Batch([Window(ids, ids, ids)], {}, INT8.device)
    expected = bundle.scorer(INT8.for_training())
    fault(monkeypatch)
    for _ in range(2):
        full = bundle.scorer(INT8)
        student = bundle.student(full)
    assert full.hardware == student.hardware == INT8.for_training()
    assert torch.equal(full.model.encoder(batch), expected.model.encoder(batch))
    assert torch.equal(student.model.encoder(batch), bundle.student(expected).model.encoder(batch))
    assert len(warnings) == 1 and "int8 kernels cannot run" in warnings[0]


def test_auto_passes_over_a_gpu_that_pytorch_has_no_kernels_for(warnings, monkeypatch):
    on_cpu = Hardware.choose("cpu")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: False)
    monkeypatch.setattr(torch, "ones", Mock(side_effect=RuntimeError("CUDA error: no kernel image is available")))
    assert Hardware.choose() == Hardware.choose() == on_cpu
    assert len(warnings) == 1 and "no kernel image" in warnings[0]
    with pytest.raises(UncloakError, match="cannot run on it: CUDA error"):
        Hardware.choose("cuda")


def test_loading_a_model_leaves_the_hosts_allocator_alone(bundle, monkeypatch):
    monkeypatch.setattr(hardware, "_GLIBC", glibc := Mock())
    bundle.scorer(Hardware.choose("cpu", "fp32"))
    assert not glibc.mock_calls
