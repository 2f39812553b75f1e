"""Draws to costs, benefits, the frontier and the value of information."""

from mbdsl.decision.appraisal import Appraisal
from mbdsl.decision.evaluation import check_decision
from mbdsl.decision.precision import appraise_all

__all__ = ["Appraisal", "appraise_all", "check_decision"]
