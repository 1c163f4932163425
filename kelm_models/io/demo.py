"""The table behind ``kelm demo``."""

from kelm_models.io.frames import read_frame
from kelm_models.io.table import Table

SOURCE = "the diabetes table"
TARGET = "progression"


def demo_table() -> Table:
    """Diabetes progression after a year (Efron et al. 2004), which scikit-learn bundles."""
    from sklearn.datasets import load_diabetes

    frame = load_diabetes(as_frame=True, scaled=False).frame.rename(columns={"target": TARGET})
    return read_frame(frame, SOURCE)
