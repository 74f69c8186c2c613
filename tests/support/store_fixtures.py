import itertools
from contextlib import closing

import pytest

from hushwire.settings import FleetSettings
from hushwire_fusion.store.catalogue import Catalogue
from hushwire_fusion.store.database import open_database
from hushwire_fusion.store.reader import Reader
from hushwire_fusion.store.writer import Writer
from tests.support import postgres


@pytest.fixture(scope="session")
def server_url():
    with postgres.any_server() as url:
        yield url


@pytest.fixture(params=["sqlite", "postgresql"])
def location(request, tmp_path):
    """An empty database of each kind."""
    if request.param == "sqlite":
        yield str(tmp_path / "hushwire.db")
    else:
        with postgres.new_database(request.getfixturevalue("server_url")) as url:
            yield url


class Store:
    def __init__(self, engine, writer):
        self.engine, self.writer = engine, writer
        self.catalogue, self.reader = Catalogue(engine), Reader(engine)
        self._numbers = itertools.count()

    def fleet(self, name=None, **settings):
        """Its slot 0 begins at time 0."""
        return self.catalogue.put(name or f"fleet{next(self._numbers)}", FleetSettings(**settings), 0)

    def write(self, fleet, changes):
        self.writer.write(fleet.id, changes)
        self.writer.commit()


@pytest.fixture
def store(location):
    engine = open_database(location)
    with closing(Writer(engine)) as writer:
        yield Store(engine, writer)
    engine.dispose()
