"""Kernel extreme learning machines and their kin, tuned through Optuna studies."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kelm_models.estimators.auto.model import AutoKELMClassifier as AutoKELMClassifier
    from kelm_models.estimators.auto.model import AutoKELMRegressor as AutoKELMRegressor
    from kelm_models.estimators.cbr import CBRClassifier as CBRClassifier
    from kelm_models.estimators.cbr import CBRRegressor as CBRRegressor
    from kelm_models.estimators.dhkelm import DHKELMClassifier as DHKELMClassifier
    from kelm_models.estimators.dhkelm import DHKELMRegressor as DHKELMRegressor
    from kelm_models.estimators.elm import ELMClassifier as ELMClassifier
    from kelm_models.estimators.elm import ELMRegressor as ELMRegressor
    from kelm_models.estimators.kelm import KELMClassifier as KELMClassifier
    from kelm_models.estimators.kelm import KELMRegressor as KELMRegressor
    from kelm_models.features.domain import OutsideDataWarning as OutsideDataWarning
    from kelm_models.runs.compare import compare_table as compare_table
    from kelm_models.runs.design import design_table as design_table
    from kelm_models.runs.loaded_model import LoadedModel as LoadedModel
    from kelm_models.runs.loaded_model import load_model as load_model
    from kelm_models.runs.predict import predict_table as predict_table
    from kelm_models.runs.score import score_table as score_table
    from kelm_models.runs.tune import tune_table as tune_table
    from kelm_models.runs.update import update_run as update_run
    from kelm_models.tuning.objective import Objective as Objective
    from kelm_models.tuning.objective import make_objective as make_objective
    from kelm_models.tuning.tuned import TunedClassifier as TunedClassifier
    from kelm_models.tuning.tuned import TunedRegressor as TunedRegressor

# Each name is imported on first use, so that the command starts without loading scikit-learn.
_EXPORTS = {
    "estimators.auto.model": ["AutoKELMClassifier", "AutoKELMRegressor"],
    "estimators.cbr": ["CBRClassifier", "CBRRegressor"],
    "estimators.dhkelm": ["DHKELMClassifier", "DHKELMRegressor"],
    "estimators.elm": ["ELMClassifier", "ELMRegressor"],
    "estimators.kelm": ["KELMClassifier", "KELMRegressor"],
    "features.domain": ["OutsideDataWarning"],
    "runs.compare": ["compare_table"],
    "runs.loaded_model": ["LoadedModel", "load_model"],
    "runs.predict": ["predict_table"],
    "runs.design": ["design_table"],
    "runs.score": ["score_table"],
    "runs.update": ["update_run"],
    "runs.tune": ["tune_table"],
    "tuning.objective": ["Objective", "make_objective"],
    "tuning.tuned": ["TunedClassifier", "TunedRegressor"],
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
