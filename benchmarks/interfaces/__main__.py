"""Time every interface. A ratio above 1 means that ours is faster."""

import warnings

from benchmarks.common import run_chosen
from benchmarks.interfaces.commands import commands
from benchmarks.interfaces.files import reading, storing
from benchmarks.interfaces.jobs import forecasts, tables
from benchmarks.interfaces.models import estimators, objectives
from benchmarks.interfaces.searches import samplers, searches

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = (
        commands,
        tables,
        forecasts,
        reading,
        storing,
        estimators,
        objectives,
        samplers,
        searches,
    )
    run_chosen({part.__name__: part for part in parts}, __doc__)
