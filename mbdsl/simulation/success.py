"""The rule by which an arm of a planned trial succeeds against its control."""

import math
from statistics import NormalDist

import numpy as np

from mbdsl.data.arithmetic import Array, evaluate
from mbdsl.ir.expression import (
    COMPARISONS,
    Binary,
    Expression,
    Name,
    Text,
    Unary,
    check_by_row,
    check_logic,
    check_plain,
)
from mbdsl.ir.problems import choose, error
from mbdsl.syntax import expression

LEVEL = 0.05  # two-sided
RESULTS = ("estimate", "lower", "upper", "p")
USUAL = {"higher": "lower > 0", "lower": "upper < 0"}  # by `better`


def parsed_rule(text: str) -> Expression:
    rule, hint = expression(text), 'compare the trial\'s estimate, lower, upper or p, as in "lower > -0.1"'
    check_plain(rule)
    check_by_row(rule)
    check_logic(rule)
    for name in rule.names():
        choose(name.name, RESULTS, "result of the trial", name.origin)
    is_condition = isinstance(rule, Binary | Unary) and rule.operator in (*COMPARISONS, "and", "or", "not")
    if not (is_condition and rule.names()) or any(isinstance(node, Text) for node in rule.walk()):
        raise error("the rule for success must be a condition on the trial's result", rule.origin, hint)
    return rule


def succeeds(rule: Expression, estimate: Array, se: Array, comparisons: int = 1) -> Array:
    """For each arm, by its Wald test, with Bonferroni's correction for so many comparisons."""
    reach = NormalDist().inv_cdf(1 - LEVEL / 2 / comparisons) * se
    p = np.array([math.erfc(abs(z) / math.sqrt(2)) for z in (estimate / se).tolist()])
    results = (estimate, estimate - reach, estimate + reach, np.minimum(comparisons * p, 1))
    by_name = dict(zip(RESULTS, results, strict=True))
    return np.asarray(
        evaluate(rule, lambda node: by_name[node.name] if isinstance(node, Name) else None) == 1
    )
