"""Running independent fits side by side."""

import os
import threading
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import FIRST_EXCEPTION, CancelledError, Executor, ThreadPoolExecutor, wait
from typing import NamedTuple, TypeVar

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")
# Told the name of a fit, what it is doing, and how much of it is done (0 to 1).
Progress = Callable[[str, str, float], None]


class Worker(NamedTuple):
    """What a task is given."""

    pool: Executor  # for its chains
    watch: Callable[[str, float], None]  # is told what is being done, and how much. It may raise, to stop it.


Task = Callable[[Worker], T]


def run_all(tasks: Mapping[K, Task[T]], progress: Progress | None = None, title: str = "") -> dict[K, T]:
    """Run tasks on every core. With a `title`, they share one line of progress."""
    tell, stop = progress or (lambda name, doing, done: None), threading.Event()
    finished: list[K] = []

    def report(key: K, doing: str, done: float) -> None:
        if stop.is_set():
            raise CancelledError
        if title:
            tell(title, f"{len(finished)} of {len(tasks)}", len(finished) / len(tasks))
        else:
            tell(str(key), doing, done)

    def work(key: K) -> T:
        found = tasks[key](Worker(chains, lambda doing, done: report(key, doing, done)))
        finished.append(key)
        report(key, "done", 1)
        return found

    for key in tasks:
        report(key, "waiting", 0)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    fits, chains = ThreadPoolExecutor(cores), ThreadPoolExecutor(cores)
    try:
        futures = {key: fits.submit(work, key) for key in tasks}
        pending = set(futures.values())
        while pending:
            # A wait without a time limit cannot be interrupted on Windows.
            done, pending = wait(pending, 0.2, FIRST_EXCEPTION)
            for future in done:
                future.result()
        return {key: future.result() for key, future in futures.items()}
    finally:
        stop.set()
        for pool in (fits, chains):
            pool.shutdown(wait=False, cancel_futures=True)
