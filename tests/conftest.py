import os

# Matrices here are small, and several test processes run at once.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ["MPLBACKEND"] = "agg"

import pytest
from hypothesis import HealthCheck, settings

import streamml as sm

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(params=[sm.OnlineITML, sm.OnlineDRIFT], ids=["itml", "drift"])
def learner_class(request):
    return request.param


@pytest.fixture(params=[None, 3, "diagonal"], ids=["full", "low-rank", "diagonal"])
def rank(request):
    return request.param
