"""The table behind ``kelm demo``."""

from sklearn.datasets import load_diabetes

from kelm_models.data.table import Table

TARGET = "progression"


def demo_table() -> Table:
    """Diabetes progression after a year (Efron et al. 2004), which scikit-learn bundles."""
    data = load_diabetes(scaled=False)
    columns = [[f"{value:g}" for value in column] for column in (*data.data.T, data.target)]
    lines = list(range(2, len(data.target) + 2))
    return Table("the diabetes table", [*data.feature_names, TARGET], columns, lines)
