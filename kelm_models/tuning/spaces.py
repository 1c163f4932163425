"""Search spaces: which parameters are searched over which ranges, and which are fixed."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import BaseTrial

from kelm_models.checks import is_number


def log_range(low: float, high: float) -> FloatDistribution:
    return FloatDistribution(low, high, log=True)


@dataclass(frozen=True)
class SearchSpace:
    """The distributions of the searched parameters, and the values of the fixed ones."""

    searched: Mapping[str, BaseDistribution]
    fixed: Mapping[str, Any] = field(default_factory=dict)

    def changed(self, params: Mapping[str, Any], optional: Iterable[str] = ()) -> SearchSpace:
        """A copy with the user's ``params``: values, ranges, lists of choices or distributions.

        ``optional`` names further parameters that the user may set.
        """
        searched, fixed = dict(self.searched), dict(self.fixed)
        fixed |= {name: None for name in optional if name in params}
        known = sorted([*searched, *fixed])
        for name, setting in params.items():
            if name not in known:
                shown = ", ".join(known[:30])
                raise ValueError(f"The model has no parameter {name!r}. It has {shown}.")
            default = searched.pop(name, None) or fixed.pop(name)
            if isinstance(setting, BaseDistribution):
                searched[name] = setting
            elif isinstance(setting, list) and not _is_two_numbers(setting):
                searched[name] = CategoricalDistribution(setting)
            elif isinstance(setting, tuple | list):
                searched[name] = _range(name, setting, default)
            else:
                fixed[name] = setting
        return SearchSpace(searched, fixed)

    def settings(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """A trial's parameters together with the fixed ones."""
        if missing := self.searched.keys() - params.keys():
            raise ValueError(f"The parameters lack {', '.join(sorted(missing))}.")
        return {**self.fixed, **params}

    def suggest(self, trial: BaseTrial) -> dict[str, Any]:
        return {name: _suggest(trial, name, d) for name, d in self.searched.items()}

    def description(self) -> dict[str, str]:
        fixed = {name: str(value) for name, value in self.fixed.items()}
        return {name: _describe(d) for name, d in self.searched.items()} | fixed


def _is_two_numbers(setting: list[Any]) -> bool:
    return len(setting) == 2 and all(is_number(v) and not isinstance(v, bool) for v in setting)


def _range(name: str, ends: Any, default: Any) -> BaseDistribution:
    try:
        low, high = ends
        is_whole = isinstance(default, IntDistribution)
        if not isinstance(default, BaseDistribution | float):  # such as alpha=1 or max_depth=None
            is_whole = isinstance(low, Integral) and isinstance(high, Integral)
        kind = IntDistribution if is_whole else FloatDistribution
        return kind(low, high, log=getattr(default, "log", False))
    except TypeError, ValueError:
        need = "two numbers, the lower first" + ", above 0" * getattr(default, "log", False)
        raise ValueError(f"{name} cannot range over {ends}. Give {need}.") from None


def _describe(distribution: BaseDistribution) -> str:
    # Stored studies must go on matching this text, and Optuna is free to change its repr().
    fields = ("low", "high", "step", "log", "choices")
    return " ".join(f"{f}={getattr(distribution, f)}" for f in fields if hasattr(distribution, f))


def _suggest(trial: BaseTrial, name: str, d: BaseDistribution) -> Any:
    if isinstance(d, FloatDistribution):
        return trial.suggest_float(name, d.low, d.high, step=d.step, log=d.log)
    if isinstance(d, IntDistribution):
        return trial.suggest_int(name, d.low, d.high, step=d.step, log=d.log)
    if isinstance(d, CategoricalDistribution):
        return trial.suggest_categorical(name, d.choices)
    raise ValueError(f"Cannot search {name} over {d}.")
