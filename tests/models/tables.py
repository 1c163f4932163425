import numpy as np


def wavy(n_rows=90, n_targets=None, seed=0):
    """Features on unlike scales, and a drifting target far from zero."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3))
    y = 100 + np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + np.linspace(0, 1, n_rows)
    if n_targets:
        y = np.column_stack([y * (k + 1) + X[:, k] for k in range(n_targets)])
    return X * [1, 50, 0.01] + [0, 1000, -3], y


def wavy_classes(n_rows=120, seed=0):
    """Three classes of unlike sizes, named by words."""
    X, y = wavy(n_rows, seed=seed)
    return X, np.array(["low", "mid", "high"])[np.digitize(y, np.quantile(y, [0.5, 0.8]))]
