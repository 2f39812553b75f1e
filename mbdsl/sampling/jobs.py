"""Running independent fits side by side: on this machine's cores, or on a Dask cluster."""

import logging
import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Hashable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, CancelledError, Executor, Future, ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, TypeVar

from mbdsl.ir.problems import InputError, error

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")
# Told the name of a fit, what it is doing, and how much of it is done (0 to 1).
Progress = Callable[[str, str, float], None]
Watcher = Callable[[str, float], None]  # the same for one fit. It may raise, to stop it.
PATIENCE = 20  # seconds to wait for a scheduler, and for a worker when it has none
WORTH_PROCESSES, MOST_PROCESSES = 1.5, 16  # the first is in seconds of work that is left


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


@contextmanager
def _here(many: int) -> Iterator[Venue]:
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
            future: Future[T] = processes.submit(_on_one_thread, task)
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
        count, timeout=PATIENCE, initializer=signal.signal, initargs=(signal.SIGINT, signal.SIG_IGN)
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


@contextmanager
def cluster(address: str) -> Iterator[Venue]:
    try:
        from distributed import Client
        from distributed import __version__ as dask_version
        from distributed.versions import VersionMismatchWarning
    except ImportError:
        raise error("a scheduler needs Dask", hint="install mbdsl with its 'cluster' extra") from None
    try:
        with warnings.catch_warnings(action="ignore", category=VersionMismatchWarning):
            client = Client(address, timeout=PATIENCE, set_as_default=False)
    except (OSError, ValueError) as failure:
        hint = "give the address that 'dask scheduler' prints, as in tcp://host:8786"
        raise error(f"cannot reach the scheduler at {address}: {failure}", hint=hint) from None
    except Exception as failure:  # Another release of Dask may answer in any way.
        cause = f"the scheduler at {address} does not understand this version of Dask: {failure}"
        hint = f"install Dask {dask_version} on every machine of the cluster, and start it again"
        raise error(cause, hint=hint) from failure

    def check() -> None:
        with _talking_to(address):
            if not client.nthreads():
                try:
                    client.wait_for_workers(1, timeout=PATIENCE)
                except TimeoutError:
                    cause = f"the scheduler at {address} has no workers"
                    raise error(cause, hint=f"start some: dask worker {address}") from None

    def submit(task: Task[T], _: Watcher) -> Future[T]:
        with _talking_to(address):
            future: Future[T] = executor.submit(_on_one_thread, task)
            return future

    with _without_client_log(), closing(client):
        check()
        with _talking_to(address):
            _check_versions(address, client.get_versions(packages=["mbdsl"]))
            executor, threads = client.get_executor(pure=False), sum(client.nthreads().values())
        yield Venue(submit, 4 * max(threads, 1), check)


@contextmanager
def _without_client_log() -> Iterator[None]:
    """Dask logs tracebacks when it loses its scheduler, and our own error says what happened."""
    log = logging.getLogger("distributed.client")
    disabled, log.disabled = log.disabled, True
    try:
        yield
    finally:
        log.disabled = disabled


def _check_versions(address: str, versions: Mapping[str, Any]) -> None:
    """Fits travel as pickles, which only the same software reads in the same way."""

    def software(machine: Mapping[str, Any]) -> dict[str, str | None]:
        packages = machine["packages"]
        return {
            "mbdsl": packages.get("mbdsl"),
            "Dask": packages.get("distributed"),
            "Python": ".".join(packages["python"].split(".")[:2]),
        }

    here = software(versions["client"])
    machines = {f"the scheduler at {address}": versions["scheduler"]}
    machines |= {f"the worker at {worker}": machine for worker, machine in versions["workers"].items()}
    for place, machine in machines.items():
        for name, version in software(machine).items():
            if version != here[name]:
                there = f"{name} {version}" if version else f"no {name}"
                hint = f"install {name} {here[name]} on every machine of the cluster, and start it again"
                raise error(f"{place} has {there}, and this machine has {name} {here[name]}", hint=hint)


@contextmanager
def _talking_to(address: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as failure:
        hint = "check that it is still up, then run this again"
        raise error(f"lost contact with the scheduler at {address}: {failure}", hint=hint) from failure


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
    with cluster(scheduler) if scheduler and tasks else _here(len(tasks) if title else 0) as venue:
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
        if isinstance(failure, CancelledError):  # Dask cancels every task when its scheduler goes.
            hint = "check that it is still up, then run this again"
            raise error(f"lost contact with the scheduler at {scheduler}", hint=hint) from None
        hint = "check that it is still up, and that its workers have this version of mbdsl"
        raise error(f"a fit failed on the cluster at {scheduler}: {failure!r}", hint=hint) from failure


def run_all(
    tasks: Mapping[K, Task[T]],
    progress: Progress | None = None,
    title: str = "",
    scheduler: str | None = None,
) -> dict[K, T]:
    results = dict(run_each(tasks, progress, title, scheduler))
    return {key: results[key] for key in tasks}
