"""Starting JAX with the options that halve its compiling. XLA takes those only from the environment, once."""

import os
import sys
import threading

QUICK = "xla_cpu_disable_new_fusion_emitters=true,xla_cpu_disable_loop_unrolling"
_lock = threading.Lock()


def start_jax() -> None:
    """They hold for the whole process, so one that has imported JAX itself, or set XLA_FLAGS, is left
    alone."""
    with _lock:
        if "jax" not in sys.modules and "XLA_FLAGS" not in os.environ:
            os.environ["XLA_FLAGS"] = f"--xla_backend_extra_options={QUICK}"
            try:
                started_quick()
            finally:
                del os.environ["XLA_FLAGS"]


def started_quick() -> bool:
    from jax.extend.backend import get_compile_options

    return QUICK.partition("=")[0].encode() in get_compile_options(1, 1).SerializeAsString()
