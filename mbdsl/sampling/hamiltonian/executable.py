"""A program's compiled kernel: from memory, from disk, or from the compiler."""

import hashlib
import os
import pickle
import platform
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.experimental.serialize_executable import deserialize_and_load, serialize

from mbdsl import cache as disk
from mbdsl.emit import Program
from mbdsl.sampling.hamiltonian import kernel
from mbdsl.sampling.startup import started_quick

OPTIONS = {
    # Chains already use the cores. By default XLA would spread each over all of them, at a loss.
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
    "xla_cpu_multi_thread_eigen": False,
    "xla_cpu_experimental_ynn_fusion_type": "",
    # The first of these splits each sum into several pieces of code, which makes compiling 8% slower.
    "xla_disable_hlo_passes": "tree_reduction_rewriter,cpu-parallel-task-assigner",
}
CPU_INFO = Path("/proc/cpuinfo")
# The lines of that file that give a processor's model and its instruction sets, on x86 and on Arm.
CPU_FIELDS = {"vendor_id", "cpu family", "model", "model name", "flags"}
CPU_FIELDS |= {"CPU implementer", "CPU part", "Features"}
_tracing = threading.Lock()  # NumPyro keeps its handlers in one global stack.


@contextmanager
def jax_settings() -> Iterator[None]:
    """What a fit needs of JAX, for this thread alone: the user's own settings stay as they are."""
    with (
        jax.enable_x64(True),
        jax.default_device(jax.devices("cpu")[0]),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
        jax.debug_nans(False),
        jax.disable_jit(False),
    ):
        yield


def _processor() -> list[str]:
    """The processor's model and flags. XLA loads code that was built for another processor, and runs it
    until it meets an instruction that this one lacks, so the cache key must tell processors apart."""
    try:
        lines = CPU_INFO.read_text(errors="replace").splitlines()
    except OSError:
        # Only Linux lists the flags. Elsewhere an entry serves only the machine that compiled it.
        return [platform.processor(), platform.node()]
    return sorted({line for line in lines if line.partition(":")[0].strip() in CPU_FIELDS})


@cache
def _environment() -> str:
    """Everything but the program that decides what the machine code is."""
    code = [Path(file).read_bytes() for file in (__file__, kernel.__file__)]
    versions = jax.__version__, version("jaxlib"), version("numpyro"), platform.python_version()
    processor = platform.system(), platform.machine(), _processor()
    return repr((code, versions, processor, os.environ.get("XLA_FLAGS"), started_quick()))


class _Slot:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.compiled: Callable[..., Any] | None = None


@lru_cache(maxsize=32)
def _slot(key: str) -> _Slot:
    return _Slot()


def executable(
    program: Program, example: tuple[Any, ...], compiling: Callable[[], None]
) -> Callable[..., Any]:
    """The kernel for arguments shaped like `example`. Calls `compiling` before any long wait."""
    layout = jax.tree.map(np.shape, example[:-1])
    key = hashlib.sha256(repr((_environment(), program.structure, layout)).encode()).hexdigest()
    slot = _slot(key)
    with slot.lock, jax_settings():
        slot.compiled = slot.compiled or _from_disk(key)
        if slot.compiled is None:
            compiling()
            slot.compiled = _compile(program, example)
            disk.write(key, pickle.dumps(serialize(slot.compiled)))
        return slot.compiled


def _compile(program: Program, example: tuple[Any, ...]) -> Any:
    with _tracing:
        import numpyro  # Only here: a cached executable runs without it.

        # The data were checked already, and NumPyro's checks would be repeated at every step.
        with numpyro.validation_enabled(False):
            sampler = kernel.make_kernel(kernel.energy_of(program), program.nonlinear, program.width)
            lowered = jax.jit(sampler).lower(*example)
    try:
        return lowered.compile(OPTIONS)  # type: ignore[arg-type]
    except jax.errors.JaxRuntimeError:
        # The options only save time, and another release of JAX may not know one of them.
        return lowered.compile()


def _from_disk(key: str) -> Any:
    if (payload := disk.read(key)) is None:
        return None
    _bind_lapack()
    # An entry that cannot be loaded is compiled again. JAX raises several types of exception for one.
    with suppress(Exception):
        device = jax.devices("cpu")[0]
        code, inputs, outputs = pickle.loads(payload)
        return deserialize_and_load(code, inputs, outputs, backend="cpu", execution_devices=[device])
    return None


@cache
def _bind_lapack() -> None:
    """JAX binds LAPACK when it first lowers a factorisation. A loaded executable would crash without that."""
    jax.jit(jax.lax.linalg.cholesky).lower(np.eye(1))
