"""Featurizes chunks of posts ahead of the model that reads them, in a thread or in several processes.

Featurizing is Python, so in the model's own process it takes turns with the model's calls, however many cores are idle.
The processes are forked, as those of PyTorch's data loader are: they start at once, and share the featurizer's tables.
"""

import gc
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

from uncloak.features.featurizer import Featurizer
from uncloak.warehouse.inputs.windows import Features
from uncloak.warehouse.records import Hit

Post = tuple[str, str | None]
"""A text, and its author's biography."""
Featurized = tuple[Features, list[list[Hit]]]

MOST_FEATURIZERS = 4
"""More would wait for the model's own process, which decodes all that they featurize."""
WARM_UP_POSTS = 100

_inherited: Featurizer
"""In a forked process, the featurizer of its pool."""


def featurizers(cores: int) -> int:
    """How many processes featurize for a model. None on a Dask worker, which is one of several and may start none."""
    return 0 if cores == 1 or multiprocessing.current_process().daemon else min(cores, MOST_FEATURIZERS)


class FeaturizerPool:
    """A featurizer with its processes. They start when there is work for them, and stay until `close`."""

    def __init__(self, featurizer: Featurizer, processes: int = 0) -> None:
        self._featurizer, self._processes = featurizer, processes
        self._executor: Executor | None = None

    def map(self, chunks: Sequence[Sequence[Post]]) -> Iterator[Featurized]:
        """The windows and the hits of each chunk, in order. Only a few chunks are held at a time."""
        if len(chunks) < 2 or not self._processes:
            with ThreadPoolExecutor(1) as thread:
                yield from _ahead(thread, partial(_featurize, self._featurizer), chunks, 1)
            return
        self._executor = self._executor or self._fork(chunks[0])
        atlas = self._featurizer.tables.glyphs
        try:
            for features, hits in _ahead(self._executor, _featurize_in_child, chunks, 2 * self._processes):
                atlas.update(features.glyphs)
                yield Features(features.posts, atlas), hits
        except BrokenExecutor:  # A process was killed. The next call starts new ones.
            self.close()
            raise

    def close(self) -> None:
        """End the processes."""
        if self._executor:
            self._executor.shutdown(cancel_futures=True)
            self._executor = None

    def _fork(self, posts: Sequence[Post]) -> Executor:
        os.environ["TOKENIZERS_PARALLELISM"] = "false"  # That library's threads do not survive a fork.
        _featurize(self._featurizer, posts[:WARM_UP_POSTS])  # Or each process would load the tables for itself.
        return ProcessPoolExecutor(self._processes, multiprocessing.get_context("fork"), _enter, (self._featurizer,))


def _ahead(
    executor: Executor, work: Callable[[Sequence[Post]], Featurized], chunks: Sequence[Sequence[Post]], lead: int
) -> Iterator[Featurized]:
    """`executor.map`, at most `lead` chunks ahead of the caller."""
    pending: deque[Future[Featurized]] = deque()
    for chunk in chunks:
        pending.append(executor.submit(work, chunk))
        if len(pending) > lead:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def _featurize(featurizer: Featurizer, posts: Sequence[Post]) -> Featurized:
    texts, bios = zip(*posts, strict=True)
    return featurizer(texts, bios)


def _featurize_in_child(posts: Sequence[Post]) -> Featurized:
    return _featurize(_inherited, posts)


def _enter(featurizer: Featurizer) -> None:
    """Set a forked process up. It leaves Ctrl-C to its parent, and never outlives it, since it shares its locks."""
    global _inherited
    _inherited = featurizer
    gc.freeze()  # Walking the parent's objects would copy their pages.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
