"""Convergence plots."""

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import rankdata


def convergence(panels, path):
    """``panels`` maps a title to {sampler: curves of shape (problems, trials)}.

    Errors of different problems do not add up, so each problem's best values, over all samplers
    and trials, are ranked from 0 (best) to 1.
    """
    columns = 3
    figure = Figure(figsize=(13, 3.4 * -(-len(panels) // columns)), layout="constrained")
    for index, (title, curves) in enumerate(panels.items(), start=1):
        axes = figure.add_subplot(-(-len(panels) // columns), columns, index)
        stacked = np.stack(list(curves.values()), axis=1)
        ranks = rankdata(stacked.reshape(len(stacked), -1), axis=1).reshape(stacked.shape)
        for name, curve in zip(curves, ranks.mean(axis=0) / stacked[0].size, strict=True):
            is_peer = name in ("tpe", "cmaes", "random")
            axes.plot(np.arange(1, len(curve) + 1), curve, "--" if is_peer else "-", label=name)
        axes.set(title=title, xlabel="trials", ylabel="mean rank (lower is better)", ylim=(0, 1))
        axes.grid(alpha=0.3)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=len(curves))
    figure.savefig(path, dpi=80)
