"""A block's equations as a BUGS user would write them.

The plan goes from the predictor to a log odds, with guards against overflow, since that keeps gradients
finite. BUGS takes a probability, and has link functions. The rules here are identities, but for the guards.
"""

from mbdsl.plan.formulas import Apply, Formula, formula

# The inverse of each link function that may stand on the left of an arrow.
LINKS = {"expit": "logit", "phi": "probit", "icloglog": "cloglog", "exp": "log"}
OVERFLOW = 300  # A cap this high on a log is only a guard.


def simplified(whole: Formula) -> Formula:
    if not isinstance(whole, Apply):
        return whole
    whole = Apply(whole.operation, tuple(map(simplified, whole.operands)))
    match whole:
        case Apply("expected_events", (level, time, _)):
            return formula("exp(log(time) + level)", level=level, time=time)
        case Apply("min", (x, float() as cap)) if cap >= OVERFLOW:
            return x
        case Apply("log_ndtr", (x,)):
            return Apply("log", (Apply("phi", (x,)),))
        case Apply("log_expit", (x,)):
            return formula("log(expit(x))", x=x)
        case Apply("expit", (Apply("logit", (x,)),)) | Apply("exp", (Apply("log", (x,)),)):
            return x
        case Apply("expit", (Apply("log_odds", (x,)),)):
            return simplified(formula("exp(x)", x=x))
        case Apply("expit", (Apply("negative", (Apply("log_odds", (Apply("negative", (hazard,)),)),)),)):
            return Apply("icloglog", (_log(hazard),))
    return whole


def _log(x: Formula) -> Formula:
    return x.operands[0] if isinstance(x, Apply) and x.operation == "exp" else Apply("log", (x,))
