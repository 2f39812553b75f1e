"""Hamiltonian Monte Carlo with random path lengths: the one function that is compiled for each program.

It is kept small, because compiling it is most of a first run. The gradient appears in it once,
and its random numbers come from NumPy.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from mbdsl.compiler import Program

DIVERGENCE = 1000.0  # the energy error at which Stan and NumPyro also give a path up
LOG_STEP_RANGE = (-12.0, 0.5)


class Point(NamedTuple):
    x: jax.Array
    potential: jax.Array
    gradient: jax.Array
    record: jax.Array


def load(program: Program) -> dict[str, Any]:
    """Execute the printed source, and return its names."""
    namespace: dict[str, Any] = {"__name__": "mbdsl_program"}
    exec(compile(program.source, "<mbdsl program>", "exec"), namespace)
    return namespace


def warp(x: Any, centre: Any, scale: Any, skew: Any) -> tuple[jax.Array, jax.Array]:
    """Stretch each coordinate by scale * (1 + skew) far above its centre and scale * (1 - skew) far below."""
    hyperbola = jnp.sqrt(1 + x * x)
    return centre + scale * (x + skew * (hyperbola - 1)), jnp.log(1 + skew * x / hyperbola).sum()


def make_kernel(program: Program) -> Callable[..., Any]:
    names = load(program)
    order = [*program.lowered.recorded, "eta"]

    def energy(x: jax.Array, shape: jax.Array, arrays: dict[str, jax.Array]) -> tuple[jax.Array, jax.Array]:
        flat, log_slope = warp(x, *shape)
        parts = jax.lax.split(flat, [math.prod(size) for size in program.shapes.values()])
        z = {
            name: part.reshape(size) for (name, size), part in zip(program.shapes.items(), parts, strict=True)
        }
        potential, values = names["potential"](z, names["Data"](**arrays))
        return potential - log_slope, jnp.concatenate([values[name].ravel() for name in order])

    def kernel(
        x: jax.Array,
        log_step: jax.Array,
        momenta: jax.Array,  # (paths, coordinates)
        plan: jax.Array,  # (paths, 5): duration, step jitter, most steps, log of a uniform, adaptation gain
        target: jax.Array,  # acceptance rate
        shape: jax.Array,  # (3, coordinates): the warp
        speed: jax.Array,  # of the nearly normal coordinates, relative to the others
        arrays: dict[str, jax.Array],
    ) -> Any:
        """Follow one path for each row of `plan`. The first must have duration 0: it only evaluates x."""
        normal = jnp.arange(len(x)) >= program.nonlinear
        pace = jnp.where(normal, speed, 1.0)

        def path(state: tuple[Point, jax.Array], row: tuple[jax.Array, jax.Array]) -> Any:
            (start, log_step), (momentum, (duration, jitter, most, log_uniform, gain)) = state, row
            longest = jitter * jnp.exp(log_step)
            steps = jnp.clip(jnp.ceil(duration / longest), 1, most)
            step = jnp.minimum(duration / steps, longest)
            # The N(0, 1) part of the normal coordinates is integrated exactly, as a rotation, so the step
            # need not shrink as studies are added (Shahbaba et al. 2014, Stat Comput 24:339).
            cos = jnp.where(normal, jnp.cos(speed * step), 1.0)
            sin = jnp.where(normal, jnp.sin(speed * step), step)

            def kick(p: jax.Array, at: Point) -> jax.Array:
                return p - pace * step / 2 * (at.gradient - normal * at.x)

            def leap(carry: tuple[Any, Point, jax.Array]) -> tuple[Any, Point, jax.Array]:
                taken, at, p = carry
                p = kick(p, at)
                x, p = cos * at.x + sin * p, cos * p - normal * sin * at.x
                (potential, record), gradient = jax.value_and_grad(energy, has_aux=True)(x, shape, arrays)
                at = Point(x, potential, gradient, record)
                return taken + 1, at, kick(p, at)

            _, end, p = jax.lax.while_loop(lambda carry: carry[0] < steps, leap, (0.0, start, momentum))
            final = end.potential + (p - momentum) @ (p + momentum) / 2
            error = jnp.where(jnp.isfinite(final), final - start.potential, jnp.inf)
            acceptance = jnp.exp(-jnp.maximum(error, 0))
            kept = jax.tree.map(lambda new, old: jnp.where(log_uniform < -error, new, old), end, start)
            log_step = jnp.clip(log_step + gain * (acceptance - target), *LOG_STEP_RANGE)
            return (kept, log_step), (kept.x, kept.record, jnp.stack([error > DIVERGENCE, steps]))

        width = program.lowered.width + len(arrays["study"])
        unknown = Point(x, jnp.array(jnp.inf), jnp.zeros_like(x), jnp.full(width, jnp.nan))
        (_, log_step), outputs = jax.lax.scan(path, (unknown, log_step), (momenta, plan))
        return log_step, *outputs

    return kernel
