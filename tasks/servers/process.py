"""What our own processes do to themselves: commands, servers and workers. A program that imports us is left alone."""

import atexit
import gc
import os
import signal
import threading
import time

PARENT = "UNCLOAK_PARENT_PID"
"""The variable in which a parent gives its process id to a child that must not outlive it."""


def tune_garbage_collector() -> None:
    """Collect seldom, and not at exit. Walking the libraries' million objects takes half the time of a short run."""
    gc.set_threshold(10_000, 10, 100)
    atexit.unregister(gc.freeze)  # A worker calls this for each task.
    atexit.register(gc.freeze)


def stop_with_parent(stop: signal.Signals) -> None:
    """Send this process the signal `stop` once the parent named in `PARENT` has ended, even by a kill."""
    parent = int(os.environ.get(PARENT, os.getpid()))
    if parent == os.getpid():
        return
    del os.environ[PARENT]  # It is not the parent of this process's children.

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os.kill(os.getpid(), stop)

    threading.Thread(target=watch, daemon=True).start()
