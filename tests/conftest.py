import signal
from pathlib import Path

import pytest
from hypothesis import settings
from sklearn.datasets import load_breast_cancer, load_svmlight_file
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_info, threadpool_limits

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")

# A shell starts a background job with Ctrl-C ignored, and some tests press it.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def raw_cancer():
    return load_breast_cancer(return_X_y=True)


@pytest.fixture(scope="session")
def cancer(raw_cancer):
    return scale(raw_cancer[0]), raw_cancer[1]


@pytest.fixture(scope="session")
def shared_file():
    """The path of a public data set that is not part of the project. Skips if it is absent."""

    def path(name):
        if not (SHARED_DATA / name).exists():
            pytest.skip(f"{name} is not beside this checkout")
        return SHARED_DATA / name

    return path


@pytest.fixture(scope="session")
def libsvm_data(shared_file):
    return lambda name, **options: load_svmlight_file(str(shared_file(name)), **options)


@pytest.fixture
def threaded_blas():
    """BLAS on two threads whatever OMP_NUM_THREADS says. Gives a function that reads the counts."""

    def counts():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        if counts() != {2}:
            pytest.skip("this BLAS has no threads to control")
        yield counts


def pytest_runtest_setup(item):
    """ECOS has no wheel from Python 3.13. A test that needs it has it in its name or parameters."""
    if "ecos" in item.name.lower().replace("without_ecos", ""):
        pytest.importorskip("ecos")
