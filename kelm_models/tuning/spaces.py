"""What is searched for each model. The ranges suit standardised features."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution

from kelm_models.estimators.kelm import KELMRegressor


@dataclass(frozen=True)
class SearchSpace:
    searched: dict[str, BaseDistribution]
    fixed: dict[str, Any]

    def model(self, params: Mapping[str, Any]) -> KELMRegressor:
        if missing := self.searched.keys() - params.keys():
            raise ValueError(f"The parameters lack {', '.join(sorted(missing))}.")
        return KELMRegressor(**(self.fixed | dict(params)))


def search_space(model: str, n_features: int, params: Mapping[str, Any]) -> SearchSpace:
    """A model's space, with ``params`` fixing values or changing ranges."""
    searched: dict[str, BaseDistribution] = {
        "C": FloatDistribution(1e-3, 1e6, log=True),
        "gamma": FloatDistribution(1e-4, 1e2, log=True),
    }
    fixed: dict[str, Any] = {"fit_intercept": True}
    if model == "kelm":
        fixed |= {"kernel": "rbf"}
    elif model == "hkelm":
        searched |= {"mix": FloatDistribution(0, 1), "degree": IntDistribution(1, 5)}
        # This scale keeps the polynomial's base near 2 however many features there are.
        fixed |= {"kernel": "hybrid", "poly_scale": 1 / n_features, "coef0": 1.0}
    else:
        raise ValueError(f"Unknown model {model!r}. Choose kelm or hkelm.")
    known = sorted((searched.keys() | fixed.keys()) - {"kernel"})
    for name, setting in params.items():
        if name not in known:
            raise ValueError(f"{model} has no parameter {name!r}. It has {', '.join(known)}.")
        default = searched.pop(name, None)
        if isinstance(setting, BaseDistribution):
            searched[name] = setting
        elif isinstance(setting, tuple | list):
            kind = IntDistribution if isinstance(default, IntDistribution) else FloatDistribution
            low, high = setting
            searched[name] = kind(low, high, log=getattr(default, "log", False))
        else:
            fixed[name] = setting
    return SearchSpace(searched, {name: fixed[name] for name in fixed if name not in searched})
