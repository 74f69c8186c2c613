"""Random walks with two decimals, as arrays, files and stores."""

import time
from contextlib import closing

import numpy as np
import pandas as pd
from sqlalchemy import insert, select

from hushwire.settings import FleetSettings
from hushwire_fusion.store import schema
from hushwire_fusion.store.catalogue import Catalogue
from hushwire_fusion.store.database import open_database
from hushwire_fusion.store.packer import DUE_RUNS
from hushwire_fusion.store.writer import Writer
from tests.support import rows
from tests.support.crowd import RUN_SLOTS
from tests.support.scripted import run_of

PERIOD_S = 60


def walks(slots, sensors):
    """A row a minute, up to an hour ago."""
    values = 20 + np.random.default_rng(0).normal(0, 0.05, (slots, sensors)).cumsum(axis=0)
    end = pd.Timestamp((time.time() // PERIOD_S - 60) * PERIOD_S, unit="s")
    return pd.DataFrame(
        values.round(2), pd.date_range(end=end, periods=slots, freq="min", name="time")
    ).add_prefix("s")


def fill(location, name, sensors, slots):
    """Store a fleet whose sensors all have the same walk, packed but for the usual tail of runs."""
    walk = walks(slots, 1)["s0"]
    values, first_slot = walk.tolist(), int(walk.index[0].timestamp()) // PERIOD_S
    runs = [
        rows.row(first_slot + end - 1, run_of(values[end - RUN_SLOTS : end]), period_s=PERIOD_S)
        for end in range(RUN_SLOTS, slots + 1, RUN_SLOTS)
    ]
    engine, tail = open_database(str(location)), DUE_RUNS // 2
    fleet = Catalogue(engine).put(name, FleetSettings(period_s=PERIOD_S), 0)
    with closing(Writer(engine)) as writer:
        writer.write(fleet.id, rows.changes({0: runs[:-tail]} | {k: [] for k in range(1, sensors)}))
        rows.settle(writer, fleet)
        writer.write(fleet.id, rows.changes({0: runs[-tail:]}))
        writer.commit()
    with engine.begin() as connection:
        number = schema.sensors.c.number
        for table in schema.blocks, schema.runs:
            copies = (
                select(*(number if column.name == "sensor" else column for column in table.c))
                .join_from(table, schema.sensors, schema.sensors.c.fleet == table.c.fleet)
                .where(table.c.fleet == fleet.id, number > 0)
            )
            connection.execute(insert(table).from_select(table.c.keys(), copies))
    engine.dispose()
    return walk
