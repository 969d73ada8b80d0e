"""A worker's entry point. Its arguments are a descriptor, the parent's PID and a niceness."""

import ctypes
import gc
import os
import signal
import sys
from contextlib import suppress

_PR_SET_PDEATHSIG = 1


def main() -> None:
    """Run jobs for the pool that started this process, and exit when the parent does."""
    descriptor, parent_pid, niceness = map(int, sys.argv[1:])
    if sys.platform == "linux":  # elsewhere, the next heartbeat finds the connection closed
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent_pid:
        return
    os.nice(niceness)
    # Importing Numba makes half a million objects, which every collection would traverse.
    gc.set_threshold(100_000, 20, 100)
    # Imported late: at normal priority they could delay a query, or outlast the parent.
    from multiprocessing.connection import Connection

    from timbrel.workers.worker_loop import serve_jobs

    with suppress(EOFError, ConnectionError):
        serve_jobs(Connection(descriptor))


if __name__ == "__main__":
    main()
