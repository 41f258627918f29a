"""The module from which a deployment's process loads its flow. Importing it makes the process one of our own."""

import signal
from importlib import import_module
from typing import Any

from uncloak.tasks.servers.process import stop_with_parent, tune_garbage_collector

_MODULES = {"score_posts": "score", "train_model": "train", "refresh_lexicon": "lexicon"}

tune_garbage_collector()
stop_with_parent(signal.SIGKILL)  # The server that it would report to is gone too, and every flow survives a kill.


def __getattr__(flow: str) -> Any:
    """Import only the flow that is to run."""
    if flow not in _MODULES:
        raise AttributeError(flow)
    return getattr(import_module(f"uncloak.flows.{_MODULES[flow]}"), flow)
