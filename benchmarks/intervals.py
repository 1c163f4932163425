"""90% intervals and warnings of the default model, against one width and against MAPIE."""

import logging
import warnings
from unittest.mock import patch

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from mapie.regression import ConformalizedQuantileRegressor
from scipy.stats import gmean
from sklearn.model_selection import train_test_split

from benchmarks.accuracy import splits
from benchmarks.common import markdown_table, run_chosen
from benchmarks.tables import FOR_INTERVALS
from kelm_models import OutsideDataWarning, TunedRegressor
from kelm_models.tuning import objective


def interval_score(actual, lower, upper):
    misses = np.maximum(lower - actual, 0) + np.maximum(actual - upper, 0)
    return np.mean(upper - lower + 20 * misses)


def fitted(X, y):
    """The model, and the one half-width that its held-out errors would give every row."""
    with patch.object(objective, "learn_interval", wraps=objective.learn_interval) as spy:
        model = TunedRegressor().fit(X, y)
    held_out, outputs, *_ = spy.call_args.args
    errors = np.sort(np.abs(held_out.targets - outputs)[:, 0])
    return model, errors[min(int(np.ceil(0.9 * (len(errors) + 1))), len(errors)) - 1]


def quantile_regression(X, y, new):
    """A quarter of the rows calibrate, and at least the 21 that MAPIE needs."""
    X, other, y, known = train_test_split(X, y, test_size=max(21, len(y) // 4), random_state=0)
    trees = LGBMRegressor(objective="quantile", alpha=0.5, random_state=0, n_jobs=1, verbose=-1)
    model = ConformalizedQuantileRegressor(trees, confidence_level=0.9).fit(X, y)
    return np.sort(model.conformalize(other, known).predict_interval(new)[1][:, :, 0], axis=1).T


def with_wild_cells(X, new):
    """Each test row with one cell put ten ranges above or below its column."""
    rng, wild, rows = np.random.default_rng(0), new.copy(), np.arange(len(new))
    columns = rng.choice(np.flatnonzero(np.ptp(X, axis=0)), len(new))
    far = np.array([X.min(axis=0), X.max(axis=0)]) + np.array([[-10], [10]]) * np.ptp(X, axis=0)
    wild[rows, columns] = far[rows % 2, columns]
    return wild


def rows_and_scores(X, new, y, actual):
    model, half = fitted(X, y)
    predicted, (lower, upper) = model.predict(new), model.predict_interval(new)
    wild = with_wild_cells(X, new)
    far = model.predict(wild)
    rows = {
        "covered": (lower <= actual) & (actual <= upper),
        "third": predicted.argsort().argsort() * 3 // len(new),
        "is_top": predicted > np.quantile(predicted, 0.9),
        "flagged": model.outside_data(new) != "",
        "wild": (model.outside_data(wild) != "")
        & (abs(far - far.clip(y.min(), y.max())) <= np.ptp(y)),
    }
    bounds = (lower, upper), (predicted - half, predicted + half), quantile_regression(X, y, new)
    return pd.DataFrame(rows), [interval_score(actual, *pair) for pair in bounds]


def tables(data):
    lines, every = [], []
    for name in FOR_INTERVALS:
        parts, scores = zip(
            *(rows_and_scores(*part) for part in splits(name, data, 2, most_rows=1500)), strict=True
        )
        every.append(rows := pd.concat(parts))
        own, one_width, peer = np.mean(scores, axis=0)
        lines.append([name, own / one_width, own / peer, *shares(rows, "covered", "flagged")])
    rows = pd.concat(every)
    lines.append(
        ["All", *gmean([line[1:3] for line in lines]), *shares(rows, "covered", "flagged")]
    )
    thirds = ", ".join(f"{share:.1%}" for share in rows.groupby("third")["covered"].mean())
    return (
        markdown_table(["Table", "Score / one width", "/ MAPIE", "Covered", "Flagged"], lines)
        + f"\nCovered in each third of the predictions: {thirds}. "
        + f"Wild rows that are flagged and bounded: {rows['wild'].mean():.2%} of {len(rows):,}.\n"
    )


def shares(rows, *names):
    return [f"{rows[name].mean():.1%}" for name in names]


def skewed(data):
    """Log-normal targets, whose noise grows with their size."""
    parts = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(2500, 3))
        y = np.exp(2 + 1.2 * X[:, 0] + 0.7 * X[:, 1] + 0.4 * rng.normal(size=len(X)))
        parts.append(rows_and_scores(X[:500], X[500:], y[:500], y[500:])[0])
    rows = pd.concat(parts)
    found = shares(rows, "covered") + shares(rows[rows["is_top"]], "covered")
    return markdown_table(["Covered", "In the highest tenth of predictions"], [found])


if __name__ == "__main__":
    warnings.simplefilter("ignore", OutsideDataWarning)
    logging.disable(logging.INFO)
    run_chosen({"tables": tables, "skewed": skewed}, __doc__)
