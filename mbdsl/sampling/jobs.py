"""Running independent fits side by side: on this machine's cores, or on a Dask cluster."""

import threading
from collections.abc import Callable, Hashable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from functools import partial
from itertools import islice
from typing import TypeVar

from mbdsl.sampling.cluster import cluster, result_from
from mbdsl.sampling.local import here
from mbdsl.sampling.worker import T, Task

K = TypeVar("K", bound=Hashable)
# Told the name of a fit, what it is doing, and how much of it is done (0 to 1).
Progress = Callable[[str, str, float], None]


def run_each(
    tasks: Mapping[K, Task[T]],
    progress: Progress | None = None,
    title: str = "",
    scheduler: str | None = None,
) -> Iterator[tuple[K, T]]:
    """Each result as it comes. With a `title`, the tasks share one line of progress."""
    tell, stop, finished = progress or (lambda name, doing, done: None), threading.Event(), 0

    def watch(key: K, doing: str, done: float) -> None:
        if stop.is_set():
            raise CancelledError
        if title:
            tell(title, f"{finished} of {len(tasks)}", finished / len(tasks))
        else:
            tell(str(key), doing, done)

    for key in tasks:
        watch(key, "waiting", 0)
    waiting, running = iter(tasks), dict[Future[T], K]()
    with cluster(scheduler) if scheduler and tasks else here(len(tasks) if title else 0) as venue:
        try:
            while finished < len(tasks):
                for key in islice(waiting, venue.room - len(running)):
                    running[venue.submit(tasks[key], partial(watch, key))] = key
                # A wait without a time limit cannot be interrupted on Windows.
                done = wait(running, 0.2, FIRST_COMPLETED).done
                if not done:
                    venue.check()
                for future in done:
                    key, finished = running.pop(future), finished + 1
                    yield key, result_from(scheduler, future) if scheduler else future.result()
                    watch(key, "done", 1)
        finally:
            stop.set()


def run_all(
    tasks: Mapping[K, Task[T]],
    progress: Progress | None = None,
    title: str = "",
    scheduler: str | None = None,
) -> dict[K, T]:
    results = dict(run_each(tasks, progress, title, scheduler))
    return {key: results[key] for key in tasks}
