"""Stops the store part-way, as a kill would."""

import os
from contextlib import suppress

import pytest

from uncloak.warehouse.storage import store


class Killed(BaseException):
    pass


def finishes_within(steps, work):
    """Run `work`, and say if it ended. A step is a call that changes a folder, and none past `steps` takes effect."""
    taken = []

    def counted(call):
        def step(*args, **options):
            taken.append(call)
            if len(taken) > steps:
                raise Killed
            return call(*args, **options)

        return step

    with pytest.MonkeyPatch.context() as patch, suppress(Killed):
        for name in ("mkdir", "rmdir", "rename", "replace", "link", "unlink", "fsync"):
            patch.setattr(os, name, counted(getattr(os, name)))
        patch.setattr(store, "exchange", counted(store.exchange))
        work()
    return len(taken) <= steps
