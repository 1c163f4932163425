"""Every fold's held-out residuals, with the factorisation shared as far as the folds allow.

With S = K + ridge, a fold that trains on rows t and holds out rows v has the residuals
Y[v] - S[v, t] S[t, t]^-1 Y[t]. Each function overwrites the lower triangle of ``system``.
"""

import numpy as np

from kelm_models.arrays import Array, Fold
from kelm_models.linalg import blas
from kelm_models.linalg.systems import mirror


def of_partition(system: Array, targets: Array, sizes: list[int]) -> list[Array]:
    """For folds that are consecutive blocks of these sizes, each trained on all the others.

    Half of the folds all train on the other half's rows, so those are eliminated once. Five folds
    cost 1.8 Cholesky factorisations of the whole matrix, against 2.6 fold by fold and 2.3 through
    the inverse.
    """
    middle = len(sizes) // 2
    head, tail = slice(sum(sizes[:middle])), slice(sum(sizes[:middle]), None)
    blocks = system[head, head], system[tail, head].T, system[tail, tail]
    kept, coupling, trained = (block.copy(order="F") for block in blocks)
    residuals = _eliminate(kept, coupling, trained, targets[head], targets[tail], sizes[:middle])
    kept, coupling, trained = system[tail, tail], system[tail, head], system[head, head]
    residuals += _eliminate(kept, coupling, trained, targets[tail], targets[head], sizes[middle:])
    return residuals


def _eliminate(
    kept: Array,
    coupling: Array,
    trained: Array,
    kept_targets: Array,
    trained_targets: Array,
    sizes: list[int],
) -> list[Array]:
    """Fit the ``trained`` rows. The Schur complement is the same problem on the ``kept`` ones."""
    blas.factorise(trained)
    rest = kept_targets - coupling @ blas.solve(trained, trained_targets)
    if len(sizes) == 1:
        return [rest]
    blas.whiten(coupling, trained)
    if len(sizes) > 2:
        blas.subtract_gram(kept, coupling)
        return of_partition(kept, rest, sizes)
    # For the last two folds, the complement's off-diagonal block is only ever applied to vectors.
    a, b = slice(sizes[0]), slice(sizes[0], None)
    residuals = []
    for held_out, train, cross in ((a, b, kept[b, a].T), (b, a, kept[b, a])):
        blas.subtract_gram(kept[train, train], coupling[train])
        blas.factorise(kept[train, train])
        alpha = blas.solve(kept[train, train], rest[train])
        explained = cross @ alpha - coupling[held_out] @ (coupling[train].T @ alpha)
        residuals.append(rest[held_out] - explained)
    return residuals


def of_expanding_windows(system: Array, targets: Array, folds: list[Fold]) -> list[Array]:
    """For folds that train on the first rows. The longest one's factor contains all others."""
    longest = max(len(train) for train, _ in folds)
    factor = system[:longest, :longest].copy(order="F")
    blas.factorise(factor)
    residuals = []
    for train, held_out in folds:
        window = slice(len(train))
        alpha = blas.solve(factor[window, window], targets[window])
        residuals.append(targets[held_out] - system[held_out, window] @ alpha)
    return residuals


def of_separate_folds(
    system: Array, targets: Array, folds: list[Fold], ridge: Array
) -> list[Array]:
    """For any folds. Each is factorised by itself."""
    mirror(system)
    # A splitter may repeat a row, and the ridge belongs to each use of it.
    system[np.diag_indices(len(system))] -= ridge
    kernel = system.T
    residuals = []
    for train, held_out in folds:
        factor = kernel[np.ix_(train, train)].T
        factor[np.diag_indices(len(train))] += ridge[train]
        blas.factorise(factor)
        alpha = blas.solve(factor, targets[train])
        del factor
        residuals.append(targets[held_out] - kernel[np.ix_(held_out, train)] @ alpha)
    return residuals
