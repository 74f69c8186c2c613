from contextlib import closing
from types import SimpleNamespace

import pytest
from pydantic import TypeAdapter

from hushwire_agent.sources import Feeds, SourceConfig


@pytest.fixture
def clock():
    return SimpleNamespace(now=0.0)


@pytest.fixture
def feeds(clock):
    with closing(Feeds(lambda: clock.now)) as feeds:
        yield feeds


@pytest.fixture(scope="session")
def open_source():
    """Opens a source from the keys that a user writes in TOML."""
    configs = TypeAdapter(SourceConfig)
    return lambda kind, feeds=None, **options: configs.validate_python({"kind": kind, **options}).open(
        feeds or Feeds()
    )
