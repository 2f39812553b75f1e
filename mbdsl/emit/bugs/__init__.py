"""A plan to a model in the BUGS language, as JAGS reads it, with the files that run it from R."""

from mbdsl.emit.bugs.program import BugsProgram, emit_bugs

__all__ = ["BugsProgram", "emit_bugs"]
