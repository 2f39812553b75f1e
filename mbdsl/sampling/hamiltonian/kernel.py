"""Hamiltonian Monte Carlo with random path lengths: the one function that is compiled for each program.

It is kept small, because compiling it is most of a first run. The gradient appears in it once,
and its random numbers come from NumPy.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from mbdsl.emit import Program

DIVERGENCE = 1000.0  # the energy error at which Stan and NumPyro also give a path up
LOG_STEP_RANGE = (-12.0, 0.5)


# Minus a log density and the values to record, from the coordinates and any arrays.
Energy = Callable[[jax.Array, Any], tuple[jax.Array, jax.Array]]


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


def energy_of(program: Program) -> Energy:
    names = load(program)

    def energy(z: jax.Array, arrays: Any) -> tuple[jax.Array, jax.Array]:
        parts = jax.lax.split(z, [math.prod(shape) for shape in program.shapes.values()])
        named = zip(program.shapes.items(), parts, strict=True)
        data, sampler = arrays
        potential, values = names["potential"](
            {name: part.reshape(shape) for (name, shape), part in named},
            names["Data"](**data),
            names["SamplerData"](**sampler),
        )
        return potential, jnp.concatenate([values[name].ravel() for name in program.recorded])

    return energy


def make_kernel(energy: Energy, nonlinear: int, recorded: int) -> Callable[..., Any]:
    """All coordinates but the first `nonlinear` are nearly standard normal. `energy` records so many
    values."""

    def warped(x: jax.Array, shape: jax.Array, arrays: Any) -> tuple[jax.Array, jax.Array]:
        z, log_slope = warp(x, *shape)
        potential, record = energy(z, arrays)
        return potential - log_slope, record

    def kernel(
        x: jax.Array,
        log_step: jax.Array,
        paths: Mapping[str, jax.Array],  # the momentum, duration, jitter, log_uniform and gain of each
        most_steps: jax.Array,  # in one path
        target: jax.Array,  # acceptance rate
        shape: jax.Array,  # (3, coordinates): the warp
        speed: jax.Array,  # of the nearly normal coordinates, relative to the others
        arrays: Any,
    ) -> Any:
        """Follow each path in turn. The first must have duration 0: it only evaluates x."""
        normal = jnp.arange(len(x)) >= nonlinear
        pace = jnp.where(normal, speed, 1.0)

        def path(state: tuple[Point, jax.Array], chance: Mapping[str, jax.Array]) -> Any:
            (start, log_step), momentum, duration = state, chance["momentum"], chance["duration"]
            longest = chance["jitter"] * jnp.exp(log_step)
            steps = jnp.clip(jnp.ceil(duration / longest), 1, most_steps)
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
                (potential, record), gradient = jax.value_and_grad(warped, has_aux=True)(x, shape, arrays)
                at = Point(x, potential, gradient, record)
                return taken + 1, at, kick(p, at)

            _, end, p = jax.lax.while_loop(lambda carry: carry[0] < steps, leap, (0.0, start, momentum))
            final = end.potential + (p - momentum) @ (p + momentum) / 2
            error = jnp.where(jnp.isfinite(final), final - start.potential, jnp.inf)
            acceptance = jnp.exp(-jnp.maximum(error, 0))
            accepted = chance["log_uniform"] < -error
            kept = jax.tree.map(lambda new, old: jnp.where(accepted, new, old), end, start)
            log_step = jnp.clip(log_step + chance["gain"] * (acceptance - target), *LOG_STEP_RANGE)
            return (kept, log_step), (kept.x, kept.record, jnp.stack([error > DIVERGENCE, steps]))

        unknown = Point(x, jnp.array(jnp.inf), jnp.zeros_like(x), jnp.full(recorded, jnp.nan))
        (_, log_step), outputs = jax.lax.scan(path, (unknown, log_step), paths)
        return log_step, *outputs

    return kernel
