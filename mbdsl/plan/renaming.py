"""A predictor and its variables under other names, as when they take or lose a prefix."""

from collections.abc import Callable
from dataclasses import replace

from mbdsl.plan.predictors import Predictor
from mbdsl.plan.priors import Parent, Prior
from mbdsl.plan.variables import Source, Variable

Renaming = Callable[[str], str]


def renamed_variable(variable: Variable, name: Renaming, symbol: Renaming) -> Variable:
    def renamed(prior: Prior) -> Prior:
        arguments = (
            each._replace(symbol=symbol(each.symbol)) if isinstance(each, Parent) else each
            for each in prior.arguments
        )
        shift = prior.shift and prior.shift._replace(symbol=symbol(prior.shift.symbol))
        return prior._replace(arguments=tuple(arguments), shift=shift)

    priors = tuple(map(renamed, variable.priors))
    return replace(variable, name=name(variable.name), symbol=symbol(variable.symbol), priors=priors)


def renamed_predictor(predictor: Predictor, symbol: Renaming) -> Predictor:
    def renamed(source: Source) -> Source:
        return replace(source, symbol=source.symbol and symbol(source.symbol))

    baselines, effects, tau = predictor.baselines, predictor.effects, predictor.heterogeneity
    return replace(
        predictor,
        baselines=baselines and replace(baselines, symbol=symbol(baselines.symbol)),
        effects=replace(effects, sources={name: renamed(each) for name, each in effects.sources.items()}),
        modifiers=tuple(replace(each, slope=renamed(each.slope)) for each in predictor.modifiers),
        heterogeneity=tau and replace(tau, symbol=symbol(tau.symbol)),
    )
