"""For each model: what is searched, and how its folds are evaluated quickly."""

from sklearn.base import BaseEstimator

from kelm_models.tuning.recipes.auto import AutoRecipe
from kelm_models.tuning.recipes.base import Recipe
from kelm_models.tuning.recipes.cbr import CBRRecipe
from kelm_models.tuning.recipes.elm import ELMRecipe
from kelm_models.tuning.recipes.foreign import ForeignRecipe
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
SPARSE_MODELS = ("auto", "kelm", "hkelm", "dhkelm", "svm")


def recipe_for(model: str | BaseEstimator, is_sparse: bool) -> type[Recipe]:
    if isinstance(model, BaseEstimator):
        return ForeignRecipe
    if model not in RECIPES:
        raise ValueError(f"Unknown model {model!r}. Choose from {', '.join(RECIPES)}.")
    if is_sparse and model not in SPARSE_MODELS:
        raise ValueError(f"{model} takes no sparse input. Choose from {', '.join(SPARSE_MODELS)}.")
    return SparseAutoRecipe if is_sparse and model == "auto" else RECIPES[model]
