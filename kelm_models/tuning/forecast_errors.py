"""Learning a forecast's intervals from held-out errors."""

from dataclasses import replace

import numpy as np
from sklearn.linear_model import GammaRegressor

from kelm_models.arrays import Array, Rows
from kelm_models.features.split_data import SplitData
from kelm_models.predictors.adaptive import AdaptiveInterval, excess_of
from kelm_models.predictors.intervals import USUAL_COVERAGE
from kelm_models.predictors.layers import Layer, Scaling
from kelm_models.predictors.limits import Clamp

# The conditions' effects are pulled towards none as strongly as this many origins would pull them.
_PRIOR_ORIGINS = 100
_MOST_RATIOS, _MOST_FOLLOWED = 2000, 1500


def learn_adaptive_interval(data: SplitData, cases: Rows, predicted: Array) -> AdaptiveInterval:
    """``predicted`` is from models that had learned nothing past the origins of the ``cases``."""
    steps, history, forecasts = data.preprocessor, data.history, data.forecasts(cases)
    assert steps.forecast is not None
    assert history is not None
    forecast = steps.forecast
    conditions = forecast.conditions(steps.calendar, history, forecasts)
    learned = data.y[cases] - (0 if data.levels is None else data.levels[cases])
    errors, n_origins = learned - predicted, len(np.unique(forecasts.origins))
    # A glitch must not set the scale of similar cases, and an exact fit must not make it zero.
    sizes = np.abs(errors) / conditions.units
    sizes = np.minimum(sizes, 3 * np.quantile(sizes, 0.99))
    sizes += 0.02 * sizes.mean() + 1e-12 * np.abs(data.y[cases] / conditions.units).mean() + 1e-100
    by_step = _sizes_by_step(conditions.steps, sizes, forecast.last)
    floor = 0.1 * np.nan_to_num(conditions.moves).mean(axis=0) + 1e-100
    terms = conditions.terms(floor)
    scaling = Scaling.standardising(terms)
    fitted = GammaRegressor(alpha=_PRIOR_ORIGINS / n_origins)
    fitted.fit(scaling(terms), sizes / by_step[conditions.steps])
    slopes = fitted.coef_ / scaling.spread
    trend = Layer(slopes[:, None], np.array([fitted.intercept_ - scaling.offset @ slopes]))

    times, grid = np.asarray(data.groups)[cases], history.grid
    moments = np.unique(times)
    # A short series has few steps in which to mend its factor, while a long one can be calm.
    rate = float(np.clip(18 / (grid.ages[forecasts.origins].max() + 1) ** 0.7, 0.025, 0.7))
    deviation = float(np.abs((changes := learned / conditions.units) - changes.mean()).mean())
    reach = Clamp.around(terms)
    interval = AdaptiveInterval(by_step, floor, reach, trend, sizes, sizes, deviation, rate, [])
    ratios = errors / interval.scales(conditions)
    shares = np.arange(1, (n := min(n_origins, _MOST_RATIOS)) + 1) / (n + 1)
    interval.ratios, interval.sizes = (np.quantile(own, shares) for own in (ratios, np.abs(ratios)))
    # The factors start from where the latest of these errors would have left them.
    excess = excess_of(errors, *interval.margins(USUAL_COVERAGE, conditions, np.zeros(len(cases))))
    excess[times < moments[-_MOST_FOLLOWED:][0]] = np.nan
    series = steps.timeline.labels(data.dataset.values)[forecasts.origins]
    tracks = interval.adapted(series, grid.times[forecasts.origins], times, excess).tracks
    latest = [replace(own, times=own.times[-1:], levels=own.levels[-1:]) for own in tracks]
    return replace(interval, tracks=latest)


def _sizes_by_step(steps: Rows, sizes: Array, last: int) -> Array:
    """A smooth curve through the mean sizes, for each step from 0, that never falls."""
    counts = np.bincount(steps)
    seen = np.flatnonzero(counts)
    means = np.bincount(steps, sizes)[seen] / counts[seen]
    curve = np.polynomial.Polynomial.fit(
        np.log1p(seen), np.log(means), min(len(seen) - 1, 2), w=np.sqrt(counts[seen]), domain=[0, 8]
    )
    every = np.arange(last + 1).clip(seen[0], seen[-1])
    return np.maximum.accumulate(np.exp(curve(np.log1p(every))))
