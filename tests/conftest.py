import gc
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

pytest_plugins = ["tests.support.broker_fixtures", "tests.support.store_fixtures"]

# The tests run side by side, and threaded BLAS only slows them.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


def pytest_collection_finish():
    """A full collection of all that the suite imports would stall every server in this process."""
    gc.freeze()


@pytest.fixture(scope="session")
def recordings():
    """The folder of public recordings, which holds fleets/ and as-saved/."""
    folder = Path(os.environ.get("HUSHWIRE_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not (folder / "fleets").is_dir():
        pytest.skip("the public recordings are not part of the project; set HUSHWIRE_DATA to their folder")
    return folder
