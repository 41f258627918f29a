"""The DAGs, the deployments and the command line: what happens in which order."""

import atexit
import gc

# The libraries' million objects never become garbage. Walking them, while they are imported and again at exit, took
# half the time of a short command or deployment run.
gc.set_threshold(10_000, 10, 100)
atexit.register(gc.freeze)
