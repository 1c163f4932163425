import optuna
import pytest
from hypothesis import settings

from tests.environment import SHARED_DATA, require

optuna.logging.set_verbosity(optuna.logging.ERROR)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def airfoil():
    path = SHARED_DATA / "airfoil.csv"
    require(path.exists(), f"{path} is absent")
    return path
