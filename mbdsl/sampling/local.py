"""Running tasks on this machine's cores."""

import signal
import sys
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from mbdsl.sampling.worker import T, Task, Venue, Watcher, Worker, cores, on_one_thread

WORTH_PROCESSES, MOST_PROCESSES = 1.5, 16  # the first is in seconds of work that is left
IDLE = 20  # seconds after which a process with no task ends


@contextmanager
def here(many: int) -> Iterator[Venue]:
    """On threads. NumPy's small operations hold Python's lock, though, so once `many` tasks look like taking
    long, the rest go to processes. JAX needs no such help, and is dear to load again."""
    fits, chains, room = ThreadPoolExecutor(cores()), ThreadPoolExecutor(cores()), 2 * cores()
    started, submitted = time.monotonic(), 0
    processes: Any = None

    def submit(task: Task[T], watch: Watcher) -> Future[T]:
        nonlocal submitted, processes
        done, left, submitted = submitted - room + 1, many - submitted, submitted + 1
        is_long = done > 0 and (time.monotonic() - started) / done * left > WORTH_PROCESSES
        if is_long and not processes and cores() > 1 and "jax" not in sys.modules:
            processes = _processes(min(cores(), left, MOST_PROCESSES))
        if processes:
            future: Future[T] = processes.submit(on_one_thread, task)
            return future
        return fits.submit(task, Worker(chains, watch))

    try:
        yield Venue(submit, room)
    finally:
        for pool in (fits, chains):
            pool.shutdown(wait=False, cancel_futures=True)
        if processes:
            processes.shutdown(kill_workers=True)


def _processes(count: int) -> Any:
    """None in a process that may not have children, such as a worker of the user's own pool."""
    import multiprocessing
    from multiprocessing import resource_tracker

    # Unlike those of multiprocessing, its processes do not run the user's script again.
    from loky import ProcessPoolExecutor

    if multiprocessing.current_process().daemon:
        return None
    pool = ProcessPoolExecutor(
        count, timeout=IDLE, initializer=signal.signal, initargs=(signal.SIGINT, signal.SIG_IGN)
    )

    def start() -> None:
        # Processes inherit this thread's mask. Ctrl-C is for the parent alone, which then stops them.
        if hasattr(signal, "pthread_sigmask"):
            resource_tracker.ensure_running()  # If it started later, it would undo the mask.
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        pool.submit(int)

    with ThreadPoolExecutor(1) as thread:
        thread.submit(start).result()
    return pool
