import pytest

from tests.support.rig import Rig


@pytest.fixture(scope="session")
def rig(tmp_path_factory):
    """A service with no token, shared by tests that each use fleets of their own."""
    config = {"limits": {"solves": 1, "solve_bytes": 2**21, "metric_sensors": 50}}
    with Rig(tmp_path_factory.mktemp("api"), config=config) as rig:
        yield rig
