"""Starting JAX with the options that halve its compiling. XLA takes those only from the environment, once."""

import os
import sys
import threading
from importlib.metadata import version

# Each must start with `xla_`. XLA ignores such an option if it is unknown, but any other ends the process.
QUICK = "xla_cpu_disable_new_fusion_emitters=true,xla_cpu_disable_loop_unrolling"
# An unknown flag in XLA_FLAGS also ends the process, so ours goes only to releases that are known to have it.
NEWEST_JAXLIB = (0, 12)
_lock = threading.Lock()


def start_jax() -> None:
    """The options hold for the whole process, so one that has imported JAX itself, or set XLA_FLAGS, is
    left alone."""
    with _lock:
        if "jax" in sys.modules or "XLA_FLAGS" in os.environ:
            return
        if tuple(map(int, version("jaxlib").split(".")[:2])) <= NEWEST_JAXLIB:
            os.environ["XLA_FLAGS"] = f"--xla_backend_extra_options={QUICK}"
            try:
                started_quick()
            finally:
                del os.environ["XLA_FLAGS"]


def started_quick() -> bool:
    """Whether XLA has our options. The first call makes it read XLA_FLAGS."""
    from jax.extend.backend import get_compile_options

    return QUICK.partition("=")[0].encode() in get_compile_options(1, 1).SerializeAsString()
