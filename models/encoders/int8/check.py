"""Tries the int8 kernels before they are trusted. They rest on private parts of PyTorch and Numba."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from uncloak.models.encoders.batch import Batch
from uncloak.warehouse.errors import first_line
from uncloak.warehouse.inputs.windows import Window

LARGEST_ERROR = 0.25
"""As a share of the output's norm. Rounding to int8 costs a few hundredths."""


class Int8Error(Exception):
    """The int8 kernels cannot run here. The encoder is left in floating point."""


@contextmanager
def kernel_errors() -> Iterator[None]:
    """Turn any failure to import, compile, cache or call a kernel into an `Int8Error`."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        raise Int8Error(first_line(error)) from error


def sample_batch(vocabulary_size: int) -> Batch:
    """A small batch of random tokens, the same each time."""
    ids = np.random.default_rng(0).integers(min(vocabulary_size, 8000), size=(6, 32), dtype=np.int32)
    return Batch([Window(row, row, row) for row in ids], {}, torch.device("cpu"))


def check_close(in_int8: Tensor, in_float: Tensor) -> None:
    """Raise unless the two outputs agree: an operator whose arguments changed their meaning would not fail."""
    if not (in_int8 - in_float).norm() <= LARGEST_ERROR * in_float.norm():
        raise Int8Error("their results differ from those in floating point")
