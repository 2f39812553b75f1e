"""Drawing on two cores. matplotlib holds Python's lock, so a thread gains nothing, and a fresh process would
spend longer on its imports than on the figures. A fork has them already."""

import gc
import multiprocessing
import os
import warnings
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from typing import TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")


def shared_with_a_fork(work: Callable[[Job], Result], jobs: Sequence[Job]) -> list[Result]:
    """The results, in order. Only a program that knows its other threads to be idle may call this."""
    context = multiprocessing.get_context("fork")
    receiving, sending = context.Pipe(duplex=False)

    def in_the_fork(pipe: Connection) -> None:
        try:
            receiving.close()
            gc.freeze()  # The parent's objects, such as JAX's, are not for a fork to finalise.
            pipe.send([work(job) for job in jobs[1::2]])
        finally:
            os._exit(0)  # Quietly, even after Ctrl-C. The parent meets any failure again, and reports it.

    fork = context.Process(target=in_the_fork, args=(sending,))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*fork")  # JAX and Python warn of threads, which are idle.
        fork.start()
    sending.close()
    try:
        ours = [work(job) for job in jobs[::2]]
        try:
            theirs = receiving.recv()
        except (EOFError, OSError):
            theirs = [work(job) for job in jobs[1::2]]
    finally:
        fork.kill()
        fork.join()
        receiving.close()
    return [(theirs if i % 2 else ours)[i // 2] for i in range(len(jobs))]
