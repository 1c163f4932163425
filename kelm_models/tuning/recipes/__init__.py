"""A recipe for each model: what is searched, and how its folds are evaluated quickly."""

from sklearn.base import BaseEstimator

from kelm_models.estimators.auto.forecaster import AutoForecaster
from kelm_models.tuning.recipes.auto import AutoRecipe
from kelm_models.tuning.recipes.base import Recipe
from kelm_models.tuning.recipes.cbr import CBRRecipe
from kelm_models.tuning.recipes.custom import CustomRecipe
from kelm_models.tuning.recipes.elm import ELMRecipe
from kelm_models.tuning.recipes.forecast import ForecastRecipe
from kelm_models.tuning.recipes.kelm import (
    AutoencoderRecipe,
    HybridRecipe,
    RBFRecipe,
    SparseAutoRecipe,
    StackedRecipe,
)
from kelm_models.tuning.recipes.svm import SVMRecipe

RECIPES: dict[str, type[Recipe]] = {
    "auto": AutoRecipe,
    "elm": ELMRecipe,
    "kelm": RBFRecipe,
    "hkelm": HybridRecipe,
    "dhkelm": StackedRecipe,
    "dhkelm-ae": AutoencoderRecipe,
    "cbr": CBRRecipe,
    "svm": SVMRecipe,
}


def recipe_for(model: str | BaseEstimator, is_sparse: bool) -> type[Recipe]:
    """The recipe of a model's name, or of a user's own estimator."""
    if isinstance(model, AutoForecaster):
        return ForecastRecipe
    if isinstance(model, BaseEstimator):
        return CustomRecipe
    if model not in RECIPES:
        raise ValueError(f"Unknown model {model!r}. Choose from {', '.join(RECIPES)}.")
    return SparseAutoRecipe if is_sparse and model == "auto" else RECIPES[model]


def accepts_sparse(model: str | BaseEstimator) -> bool:
    """Whether the model can be searched on sparse rows. Its estimator's tags say so."""
    return recipe_for(model, is_sparse=True).accepts_sparse(model)


def keeps_text_sparse(model: str | BaseEstimator) -> bool:
    """Whether a table of text alone reaches the model as sparse terms, rather than as topics."""
    return accepts_sparse(model) and not recipe_for(model, is_sparse=True).prefers_topics
