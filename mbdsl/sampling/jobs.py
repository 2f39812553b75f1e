"""Running independent fits side by side: on this machine's cores, or on a Dask cluster."""

import os
import threading
from collections.abc import Callable, Hashable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, CancelledError, Executor, Future, ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, TypeVar

from mbdsl.ir.problems import error

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")
# Told the name of a fit, what it is doing, and how much of it is done (0 to 1).
Progress = Callable[[str, str, float], None]
Watcher = Callable[[str, float], None]  # the same for one fit. It may raise, to stop it.
PATIENCE = 20  # seconds, for a scheduler and its first worker


class Worker(NamedTuple):
    """What a task is given."""

    pool: Executor  # for its chains
    watch: Watcher


Task = Callable[[Worker], T]


class Venue(NamedTuple):
    submit: Callable[[Task[Any], Watcher], Future[Any]]
    room: int  # how many tasks to hand over at a time


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def _here() -> Iterator[Venue]:
    fits, chains = ThreadPoolExecutor(cores()), ThreadPoolExecutor(cores())
    try:
        yield Venue(lambda task, watch: fits.submit(task, Worker(chains, watch)), 2 * cores())
    finally:
        for pool in (fits, chains):
            pool.shutdown(wait=False, cancel_futures=True)


@contextmanager
def cluster(address: str) -> Iterator[Venue]:
    try:
        from distributed import Client
    except ImportError:
        raise error("a scheduler needs Dask", hint="install mbdsl with its 'cluster' extra") from None
    try:
        client = Client(address, timeout=PATIENCE, set_as_default=False)
    except (OSError, ValueError) as failure:
        hint = "give the address that 'dask scheduler' prints, as in tcp://host:8786"
        raise error(f"cannot reach the scheduler at {address}: {failure}", hint=hint) from None
    with closing(client):
        try:
            client.wait_for_workers(1, timeout=PATIENCE)
        except TimeoutError:
            raise error(
                f"the scheduler at {address} has no workers", hint=f"start some: dask worker {address}"
            ) from None
        executor = client.get_executor(pure=False)
        yield Venue(
            lambda task, _: executor.submit(_on_one_thread, task), 4 * sum(client.nthreads().values())
        )


def _on_one_thread(task: Task[T]) -> T:
    with ThreadPoolExecutor(1) as chains:
        return task(Worker(chains, lambda doing, done: None))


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
    with cluster(scheduler) if scheduler and tasks else _here() as venue:
        try:
            while finished < len(tasks):
                for key in islice(waiting, venue.room - len(running)):
                    running[venue.submit(tasks[key], partial(watch, key))] = key
                # A wait without a time limit cannot be interrupted on Windows.
                for future in wait(running, 0.2, FIRST_COMPLETED).done:
                    key, finished = running.pop(future), finished + 1
                    yield key, _result(future, scheduler)
                    watch(key, "done", 1)
        finally:
            stop.set()


def _result(future: Future[T], scheduler: str | None) -> T:
    try:
        return future.result()
    except Exception as failure:
        if not scheduler:
            raise
        hint = "check that it is still up, and that its workers have this version of mbdsl"
        raise error(f"a fit failed on the cluster at {scheduler}: {failure!r}", hint=hint) from failure


def run_all(
    tasks: Mapping[K, Task[T]],
    progress: Progress | None = None,
    title: str = "",
    scheduler: str | None = None,
) -> dict[K, T]:
    found = dict(run_each(tasks, progress, title, scheduler))
    return {key: found[key] for key in tasks}
