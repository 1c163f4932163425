"""Kernel extreme learning machines, tuned through Optuna studies."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kelm_models.estimators.kelm import KELMRegressor
    from kelm_models.runs.model_file import load_model
    from kelm_models.tuning.objective import make_objective
    from kelm_models.tuning.tuned import TunedRegressor

__all__ = ["KELMRegressor", "TunedRegressor", "load_model", "make_objective"]

# Imported on first use, so that the command line starts without loading scikit-learn.
_MODULES = {
    "KELMRegressor": "estimators.kelm",
    "TunedRegressor": "tuning.tuned",
    "load_model": "runs.model_file",
    "make_objective": "tuning.objective",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
