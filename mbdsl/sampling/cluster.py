"""Running tasks on a Dask cluster."""

import logging
import warnings
from collections.abc import Iterator, Mapping
from concurrent.futures import CancelledError, Future
from contextlib import closing, contextmanager
from typing import Any

from mbdsl.ir.problems import InputError, error
from mbdsl.sampling.worker import T, Task, Venue, Watcher, on_one_thread

PATIENCE = 20  # seconds to wait for a scheduler, and for a worker when it has none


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
            future: Future[T] = executor.submit(on_one_thread, task)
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


def result_from(scheduler: str, future: Future[T]) -> T:
    try:
        return future.result()
    except Exception as failure:
        if isinstance(failure, CancelledError):  # Dask cancels every task when its scheduler goes.
            hint = "check that it is still up, then run this again"
            raise error(f"lost contact with the scheduler at {scheduler}", hint=hint) from None
        hint = "check that it is still up, and that its workers have this version of mbdsl"
        raise error(f"a fit failed on the cluster at {scheduler}: {failure!r}", hint=hint) from failure
