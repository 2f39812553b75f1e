"""The resolved model, as plain data, and the equations that it stands for. docs/architecture.md has a map."""

from mbdsl.plan.plan import Plan

__all__ = ["Plan"]
