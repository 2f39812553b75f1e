"""A fit as a task: what it is given, and what a place that runs such tasks must offer."""

import os
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")
Watcher = Callable[
    [str, float], None
]  # Told what a fit is doing, and how much is done. It may raise, to stop it.


class Worker(NamedTuple):
    """What a task is given."""

    pool: Executor  # for its chains
    watch: Watcher


Task = Callable[[Worker], T]


class Venue(NamedTuple):
    """Where tasks run."""

    submit: Callable[[Task[Any], Watcher], Future[Any]]
    room: int  # how many tasks to hand over at a time
    check: Callable[[], None] = lambda: None  # raises if the tasks can no longer be run


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def on_one_thread(task: Task[T]) -> T:
    with ThreadPoolExecutor(1) as chains:
        return task(Worker(chains, lambda doing, done: None))
