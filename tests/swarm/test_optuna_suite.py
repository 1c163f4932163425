"""Optuna's own sampler tests. A population of four gets past its random generation in them."""

from functools import partial

import pytest
from optuna.testing import pytest_samplers as suite

from optuna_swarm import SAMPLERS

pytestmark = pytest.mark.slow

CASES = [(name, {"population_size": 4}) for name in SAMPLERS] + [
    ("dbo", {}),
    ("ngo", {"variant": "published", "latin_hypercube": True}),
]


class TestSamplers(
    suite.BasicSamplerTestCase, suite.RelativeSamplerTestCase, suite.MultiObjectiveSamplerTestCase
):
    @pytest.fixture(params=CASES, ids=str)
    def sampler(self, request):
        name, options = request.param
        return partial(SAMPLERS[name], seed=0, **options)
