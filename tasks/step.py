"""The decorator for every task."""

import logging
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from prefect import Task
from prefect.cache_policies import NO_CACHE

logging.getLogger("uncloak").setLevel(logging.INFO)  # Prefect shows these lines with the run.

P = ParamSpec("P")
R = TypeVar("R")


def step(function: Callable[P, R]) -> Task[P, R]:
    """Make a function a Prefect task, without Prefect's cache.

    That cache ignores file contents and pickles results. Steps skip work by their own fingerprints.
    """
    return Task(function, name=function.__name__.replace("_", "-"), cache_policy=NO_CACHE, persist_result=False)
