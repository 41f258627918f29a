"""Chooses the device and the arithmetic that this machine is fast at."""

import ctypes
import platform
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cache
from typing import Self, TypeVar

import torch

from uncloak.warehouse.errors import UncloakError, unknown

T = TypeVar("T")
R = TypeVar("R")

PRECISIONS = ("auto", "int8", "bf16", "fp32")
GPU_BATCH, CPU_BATCH, BATCHES_PER_CORE = 32_768, 2048, 8
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    precision: str

    @classmethod
    def choose(cls, device: str = "auto", precision: str = "auto") -> Self:
        if precision not in PRECISIONS:
            raise unknown("precision", precision, PRECISIONS)
        if device.partition(":")[0] not in ("auto", "cpu", "cuda"):
            raise unknown("device", device, ("auto", "cpu", "cuda", "cuda:N"))
        if device.startswith("cuda") and not torch.cuda.is_available():
            raise UncloakError(f"The device is set to {device}, but PyTorch sees no GPU.")
        chosen = torch.device(("cuda" if torch.cuda.is_available() else "cpu") if device == "auto" else device)
        if precision == "auto":
            precision = "int8" if _has_int8(chosen) else "bf16" if _has_bf16(chosen) else "fp32"
        elif precision == "int8" and not _has_int8(chosen):
            raise UncloakError("The precision int8 needs an x86 CPU with AVX2.")
        return cls(chosen, precision)

    def for_training(self) -> Self:
        """int8 gives way to the machine's best floating point, as it does in all but the encoder's layers."""
        if self.precision != "int8":
            return self
        return replace(self, precision="bf16" if _has_bf16(self.device) else "fp32")

    def autocast(self) -> AbstractContextManager[object]:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.for_training().precision == "bf16")

    def batch_tokens(self, tokens: int) -> int:
        """Enough to fill the matrix units; on a CPU, few enough to stay in cache and give each core several batches."""
        if self.device.type == "cuda":
            return GPU_BATCH
        return min(max(tokens // (BATCHES_PER_CORE * torch.get_num_threads()), CPU_BATCH // 8), CPU_BATCH)

    @property
    def workload(self) -> int:
        """Tokens that fill all batches, so that little time goes on waiting for the last one."""
        return GPU_BATCH if self.device.type == "cuda" else CPU_BATCH * BATCHES_PER_CORE * torch.get_num_threads()

    def map(self, work: Callable[[T], R], batches: Sequence[T]) -> list[R]:
        """A CPU gives each core a batch of its own: sharing one batch, they would wait for each other at each step."""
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
    return bool(torch.cpu.get_capabilities().get("avx512_vnni"))


def keep_freed_memory() -> None:
    """Stop glibc from returning each large tensor to the kernel, only to fault it in again in the next batch."""
    if _GLIBC:
        trim_threshold, mmap_threshold = -1, -3
        _GLIBC.mallopt(mmap_threshold, 32 << 20)
        _GLIBC.mallopt(trim_threshold, 2000 << 20)


def release_freed_memory() -> None:
    """Batches of many sizes leave holes in the heap that `keep_freed_memory` would let grow. Give them back."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)
