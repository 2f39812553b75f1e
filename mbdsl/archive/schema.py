"""Format 2, field by field: all that `state/state.json` holds.

The classes may change freely, but what is listed here may not. To save anything else, start a new format,
and migrate this one to it.
"""

from mbdsl.analysis.check import Check
from mbdsl.analysis.deviance import Goodness, PointDeviance
from mbdsl.analysis.identification import Finding
from mbdsl.archive.codecs import (
    ARRAY,
    FLAG,
    NUMBER,
    ROW,
    SMALL_ARRAY,
    TEXT,
    TEXT_OR_NUMBER,
    WHOLE,
    Codec,
    by_name,
    either,
    later,
    optional,
    record,
    several,
)
from mbdsl.data.characteristics import Characteristic, Characteristics
from mbdsl.data.margins import Margin
from mbdsl.data.trials import Treatment, Trials
from mbdsl.plan.adjustment import Adjustment, Group, Population
from mbdsl.plan.blocks import Block
from mbdsl.plan.components import Components
from mbdsl.plan.course import Course
from mbdsl.plan.effects import Curve, Dosing, Effects, Term
from mbdsl.plan.formulas import Apply, Equation
from mbdsl.plan.plan import Derived, Plan
from mbdsl.plan.predictors import Baselines, Covariate, Heterogeneity, Modifier, Predictor
from mbdsl.plan.priors import Parent, Prior, Shift
from mbdsl.plan.questions import Description, Outcome, Passage, Questions, ReferenceOutcome, Scale, UsedPrior
from mbdsl.plan.serial import Serial
from mbdsl.plan.survival import Survival
from mbdsl.plan.variables import Source, Variable
from mbdsl.results.comparison import Compared
from mbdsl.results.findings import Statement
from mbdsl.results.outcomes import Analysis
from mbdsl.sampling.convergence import Convergence

TEXTS, NUMBERS, ROWS = several(TEXT), several(NUMBER), several(ROW, list)

# The plan.

FORMULA: Codec = either(
    Apply, record(Apply, operation=TEXT, operands=several(later(lambda: FORMULA))), TEXT_OR_NUMBER
)
TREATMENT: Codec = record(
    Treatment, agent=TEXT, dose=optional(NUMBER), combines=several(later(lambda: TREATMENT))
)
TRIALS = record(
    Trials, studies=TEXTS, treatments=several(TREATMENT), study=ARRAY, treatment=ARRAY, arm_labels=TEXTS
)
PRIOR = record(
    Prior,
    family=TEXT,
    arguments=several(either(Parent, record(Parent, symbol=TEXT, element=WHOLE), NUMBER)),
    stated=FLAG,
    group=optional(WHOLE),
    shift=optional(record(Shift, symbol=TEXT, weights=NUMBERS)),
)
QUANTITY = {"name": TEXT, "symbol": TEXT, "dimension": optional(TEXT), "labels": TEXTS}
VARIABLE = record(
    Variable,
    **QUANTITY,
    role=TEXT,
    priors=several(PRIOR),
    typical=ARRAY,
    spread=ARRAY,
    positive=FLAG,
    on_variance=FLAG,
    reported=FLAG,
)
SOURCE = record(Source, symbol=optional(TEXT), size=WHOLE, constants=NUMBERS, index=by_name(WHOLE))
CURVE = record(Curve, name=TEXT, formula=FORMULA, parameters=TEXTS, linear=TEXTS, stepped=FLAG)
EFFECTS = record(
    Effects,
    node=ARRAY,
    nodes=WHOLE,
    sources=by_name(SOURCE),
    terms=several(
        record(Term, curve=optional(CURVE), node=ARRAY, index=by_name(ARRAY), dose=ARRAY, top=ARRAY)
    ),
    dosing=by_name(record(Dosing, agent=TEXT, curve=CURVE, unit=NUMBER, trialled=NUMBERS)),
    components=optional(
        record(Components, separator=TEXT, inactive=TEXTS, interactions=by_name(TEXTS), every_pair=FLAG)
    ),
)
COVARIATE = record(
    Covariate,
    column=TEXT,
    level=optional(TEXT),
    levels=TEXTS,
    values=ARRAY,
    centre=NUMBER,
    latent=FLAG,
    bias=FLAG,
    limits=NUMBERS,
    seen=optional(ARRAY),
)
MARGINS = several(record(Margin, family=TEXT, mean=NUMBER, sd=NUMBER))
GROUP = record(Group, size=NUMBER, margins=MARGINS)
POPULATION = record(
    Population,
    name=TEXT,
    groups=several(GROUP),
    with_rows=several(WHOLE),
    means=SMALL_ARRAY,
    sds=SMALL_ARRAY,
    study=optional(WHOLE),
    at=by_name(TEXT_OR_NUMBER),
    fixed=several(WHOLE),
    effective_size=WHOLE,
    is_far=FLAG,
)
ADJUSTMENT = record(
    Adjustment,
    covariates=several(COVARIATE),
    correlation=ARRAY,
    margins=several(MARGINS),
    points=WHOLE,
    samples=several(optional(GROUP)),
    populations=several(POPULATION),
    error=NUMBER,
)
PREDICTOR = record(
    Predictor,
    name=TEXT,
    unit=NUMBER,
    baselines=optional(record(Baselines, symbol=TEXT, studies=ARRAY, averaged=ARRAY)),
    effects=EFFECTS,
    modifiers=several(record(Modifier, covariate=COVARIATE, slope=SOURCE, index=ARRAY, summed=FLAG)),
    heterogeneity=optional(record(Heterogeneity, symbol=TEXT, structure=TEXT)),
    prefix=TEXT,
    positive=FLAG,
)
EQUATIONS = several(record(Equation, name=TEXT, formula=FORMULA, meaning=TEXT))
BLOCK: Codec = record(
    Block,
    name=TEXT,
    family_name=TEXT,
    arm=ARRAY,
    labels=TEXTS,
    inputs=by_name(ARRAY),
    equations=EQUATIONS,
    crude=by_name(FORMULA),
    symbols=TEXTS,
    versus=optional(ARRAY),
    correlations=several(SMALL_ARRAY),
    limits=optional(NUMBERS),
    coefficients=TEXTS,
    totals=optional(later(lambda: BLOCK)),
    serial=optional(
        record(
            Serial,
            rho=TEXT_OR_NUMBER,
            base=several(SMALL_ARRAY),
            gap=optional(NUMBER),
            times=several(SMALL_ARRAY),
        )
    ),
)
REFERENCE_OUTCOME = record(
    ReferenceOutcome,
    text=TEXT,
    value=optional(NUMBER),
    prior=optional(PRIOR),
    on_link_scale=FLAG,
    predictive=FLAG,
    row=WHOLE,
    study=optional(WHOLE),
)
QUESTIONS = record(
    Questions,
    better=optional(TEXT),
    baseline=optional(REFERENCE_OUTCOME),
    predicted=several(TREATMENT),
    population=by_name(TEXT_OR_NUMBER),
    effects_at=by_name(TEXT_OR_NUMBER),
    checks=TEXTS,
    splits=several(several(WHOLE)),
    direct_prior=optional(PRIOR),
    outcome_title=TEXT,
    base_case=FLAG,
    order=several(TREATMENT),
    chronology=several(several(TREATMENT)),
    focus=optional(TREATMENT),
    target_effects=NUMBERS,
    equivalents=several(TREATMENT),
    times=NUMBERS,
    timed_effects=NUMBERS,
)
PARAGRAPHS = several(several(record(Passage, text=TEXT, is_equation=FLAG)))
DESCRIPTION = record(
    Description,
    title=TEXT,
    methods=PARAGRAPHS,
    notation=PARAGRAPHS,
    priors=several(record(UsedPrior, parameter=TEXT, prior=TEXT, default=FLAG)),
    notes=TEXTS,
    cautions=by_name(TEXT),
    unit_bound=TEXTS,
    in_common_doses=FLAG,
    assumptions=TEXTS,
    roles=by_name(by_name(TEXT)),
    selection=TEXTS,
    patients=optional(WHOLE),
    left_out=TEXTS,
    fingerprint=TEXT,
)
CHARACTERISTIC = record(Characteristic, column=TEXT, levels=TEXTS, values=ARRAY)
PLAN = record(
    Plan,
    name=TEXT,
    trials=TRIALS,
    nodes=TEXT,
    variables=several(VARIABLE),
    predictors=several(PREDICTOR),
    blocks=several(BLOCK),
    derived=several(record(Derived, **QUANTITY, formula=FORMULA)),
    scale=record(Scale, effect=TEXT, outcome=TEXT, observed=TEXT, is_ratio=FLAG),
    outcome=record(Outcome, block=BLOCK, link=FORMULA, support=NUMBERS, threshold=FORMULA, settings=TEXTS),
    ess=WHOLE,
    seed=WHOLE,
    omitted=several(WHOLE, frozenset),
    questions=QUESTIONS,
    description=DESCRIPTION,
    adjustment=optional(ADJUSTMENT),
    course=optional(
        record(
            Course,
            equations=EQUATIONS,
            effect=FORMULA,
            outcome=FORMULA,
            needs_baseline=FLAG,
            followup=ARRAY,
            unit=optional(TEXT),
            only=NUMBERS,
            survival=optional(
                record(
                    Survival,
                    family=TEXT,
                    centre=NUMBER,
                    proportional=FLAG,
                    smoothed=TEXTS,
                    observed=ARRAY,
                    digitised=ARRAY,
                )
            ),
        )
    ),
    characteristics=record(
        Characteristics,
        sizes=ARRAY,
        covariates=several(CHARACTERISTIC),
        risk_of_bias=optional(CHARACTERISTIC),
    ),
)

# What the sampler left, but for the draws, which are in the fit's netCDF file.

POSTERIOR = record(
    dict,
    row_deviance=ARRAY,
    sums=ARRAY,
    divergences=WHOLE,
    gradients=WHOLE,
    method=TEXT,
    ess=WHOLE,
    convergence=record(Convergence, rhat=ARRAY, ess_bulk=ARRAY, ess_tail=ARRAY),
    retried=FLAG,
    lost=ARRAY,
)

# What was reported. Each entry of a table takes the place of the property of its name.

FINDING = record(Finding, parameters=TEXTS, cause=TEXT, remedy=TEXT)
POINT = record(
    PointDeviance,
    study=TEXT,
    label=TEXT,
    deviance=NUMBER,
    leverage=NUMBER,
    residual=NUMBER,
    outlying=FLAG,
    used=FLAG,
)
CHECKS = by_name(
    record(Check, verdict=TEXT, rows=ROWS, index=TEXTS, facts=ROW, failures=several(TEXT, list), method=TEXT)
)
FIT_TABLES = record(
    dict,
    failure=optional(FINDING),
    warnings=several(FINDING, list),
    goodness=record(Goodness, points=WHOLE, residual_deviance=NUMBER, pd=NUMBER, dic=NUMBER, dic_mcse=NUMBER),
    points=several(POINT, list),
    summaries=by_name(ROW),
    classes=by_name(by_name(ROW)),
    effects=ROWS,
    new_study=ROWS,
    natural_new_study=ROWS,
    contrasts=ROWS,
    natural_contrasts=ROWS,
    predicted_effects=ROWS,
    predictions=ROWS,
    absolute_effects=ROWS,
    ranks=ROWS,
    components=ROWS,
    doses=ROWS,
    populations=ROWS,
    population_ranks=ROWS,
    overlap=ROWS,
    residual_sds=ROWS,
    times=ROWS,
    lifetimes=ROWS,
    time_ranks=ROWS,
    target_times=ROWS,
    target_doses=ROWS,
    equivalent_doses=ROWS,
    studies=ROWS,
    covariates=ROWS,
    trial_results=ROWS,
    pairwise=ROWS,
)
RUN_TABLES = record(
    dict,
    compared=several(record(Compared, name=TEXT, dataset=WHOLE, delta_dic=optional(NUMBER)), list),
    loo_rows=ROWS,
    outcomes=several(record(Analysis, title=TEXT, base_case=TEXT, sensitivity=TEXTS), list),
    findings=several(record(Statement, lead=TEXT, text=TEXT), list),
)
