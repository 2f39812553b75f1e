"""Draws to costs, benefits, the frontier and the value of information."""

from mbdsl.decision.appraised import Appraised
from mbdsl.decision.evaluation import check_decision
from mbdsl.decision.precision import appraise_all

__all__ = ["Appraised", "appraise_all", "check_decision"]
