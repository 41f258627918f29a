"""Chooses the device and the arithmetic that this machine is fast at."""

import ctypes
import logging
import platform
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cache
from typing import Self, TypeVar

import torch

from uncloak.warehouse.errors import UncloakError, first_line, unknown

log = logging.getLogger(__name__)

T = TypeVar("T")
R = TypeVar("R")

PRECISIONS = ("auto", "int8", "bf16", "fp32")
GPU_BATCH, CPU_BATCH, BATCHES_PER_CORE = 32_768, 2048, 8
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


@dataclass(frozen=True)
class Hardware:
    """A device, and the precision that a model runs in there."""

    device: torch.device
    precision: str

    @classmethod
    def choose(cls, device: str = "auto", precision: str = "auto") -> Self:
        """The hardware that the settings name. `auto` takes the fastest that works."""
        if precision not in PRECISIONS:
            raise unknown("precision", precision, PRECISIONS)
        if device.partition(":")[0] not in ("auto", "cpu", "cuda"):
            raise unknown("device", device, ("auto", "cpu", "cuda", "cuda:N"))
        if device.startswith("cuda") and not torch.cuda.is_available():
            raise UncloakError(f"The device is set to {device}, but PyTorch sees no GPU.")
        if device.startswith("cuda") and (fault := _gpu_fault(device)):
            raise UncloakError(f"The device is set to {device}, but PyTorch cannot run on it: {fault}")
        if device == "auto":
            device = gpu_or_cpu("cuda")
        chosen = torch.device(device)
        if precision == "auto":
            precision = "int8" if _has_int8(chosen) else "bf16" if _has_bf16(chosen) else "fp32"
        elif precision == "int8" and not _has_int8(chosen):
            raise UncloakError("The precision int8 needs an x86 CPU with AVX2.")
        return cls(chosen, precision)

    def for_training(self) -> Self:
        """This hardware with the machine's best floating point in place of int8, as all but the encoder runs."""
        if self.precision != "int8":
            return self
        return replace(self, precision="bf16" if _has_bf16(self.device) else "fp32")

    def without_int8(self, fault: str) -> Self:
        """The hardware to score on when the int8 kernels have failed with `fault`, which is logged once."""
        slower = self.for_training()
        _warn_once(f"The int8 kernels cannot run here ({fault}). Scoring in {slower.precision}, which is slower.")
        return slower

    def autocast(self) -> AbstractContextManager[object]:
        """A block in which PyTorch's operators run in bf16, if that is this hardware's floating point."""
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.for_training().precision == "bf16")

    def batch_tokens(self, tokens: int) -> int:
        """The tokens per batch. On a CPU they are few enough to stay in cache and give each core several batches."""
        if self.device.type == "cuda":
            return GPU_BATCH
        return min(max(tokens // (BATCHES_PER_CORE * torch.get_num_threads()), CPU_BATCH // 8), CPU_BATCH)

    @property
    def workload(self) -> int:
        """The number of tokens that fill all batches, so that little time goes on waiting for the last one."""
        return GPU_BATCH if self.device.type == "cuda" else CPU_BATCH * BATCHES_PER_CORE * torch.get_num_threads()

    def map(self, work: Callable[[T], R], batches: Sequence[T]) -> list[R]:
        """The results of `work`. Each CPU core takes its own batch: sharing one, they would wait at each step."""
        cores = torch.get_num_threads()
        if self.device.type != "cpu" or not 1 < cores <= len(batches):
            return list(map(work, batches))
        try:
            return list(_single_threaded(cores).map(work, batches))
        finally:
            torch.set_num_threads(cores)  # The pool's threads have changed what new threads start with.

    def __str__(self) -> str:
        if self.device.type == "cuda":
            return f"{torch.cuda.get_device_name(self.device)}, {self.precision}"
        return f"CPU, {torch.get_num_threads()} threads, {self.precision}"


def gpu_or_cpu(gpu: str) -> str:
    """The device `gpu` if PyTorch can run on it, and else the CPU. A GPU that is passed over is logged once."""
    if not torch.cuda.is_available():
        return "cpu"
    if fault := _gpu_fault(gpu):
        _warn_once(f"PyTorch cannot run on the GPU ({fault}). Using the CPU, which is slower.")
        return "cpu"
    return gpu


def _gpu_fault(gpu: str) -> str | None:
    """Why a small product fails there. PyTorch also lists a GPU that it has no kernels for."""
    try:
        ones = torch.ones(8, 8, device=gpu)
        (ones @ ones).sum().item()
    except (RuntimeError, AssertionError) as error:
        return first_line(error)
    return None


@cache
def _warn_once(message: str) -> None:
    log.warning(message)


@cache
def _single_threaded(cores: int) -> ThreadPoolExecutor:
    def use_one_core() -> None:
        torch.get_num_threads()  # A thread's first call would reset it to the process's setting.
        torch.set_num_threads(1)

    return ThreadPoolExecutor(cores, initializer=use_one_core)


def _has_bf16(device: torch.device) -> bool:
    """Whether bf16 is native. Emulated, it is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return any(torch.cpu.get_capabilities().get(unit) for unit in ("avx512_bf16", "amx_bf16"))


def _has_int8(device: torch.device) -> bool:
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx2"))


def has_vnni() -> bool:
    """Whether the CPU sums int8 products in 32 bits."""
    return bool(torch.cpu.get_capabilities().get("avx512_vnni"))


def keep_freed_memory() -> None:
    """Stop glibc from returning each large tensor to the kernel, only to fault it in again in the next batch.

    This holds for the whole process, so only our own commands and workers call it, never code that a host loads.
    """
    if _GLIBC:
        trim_threshold, mmap_threshold = -1, -3
        _GLIBC.mallopt(mmap_threshold, 32 << 20)
        _GLIBC.mallopt(trim_threshold, 2000 << 20)


def release_freed_memory() -> None:
    """Give back the holes that batches of many sizes leave in the heap, which `keep_freed_memory` would let grow."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)
