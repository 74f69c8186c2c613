import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hushwire.errors import InputError
from hushwire_agent.sources import ReadError


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "fleet.csv"
    path.write_text("time,a,b\n0,1.5,10\n1,2.5,-999\n2,3.5,30\n")
    return path


def test_csv_plays_from_its_first_read_and_loops(open_source, path):
    source = open_source("csv", path=path, column="a")
    assert source.instant
    assert [source.read(slot) for slot in (1000, 1001, 1002, 1003, 1001)] == [1.5, 2.5, 3.5, 1.5, 2.5]


def test_a_missing_value_is_a_fault(open_source, path):
    source = open_source("csv", path=path, column="b", missing=[-999])
    assert source.read(0) == 10
    with pytest.raises(ReadError, match="no value"):
        source.read(1)
    assert source.read(2) == 30


def test_sensors_on_one_file_parse_it_once(open_source, path):
    open_source("csv", path=path, column="a")
    path.unlink()
    assert open_source("csv", path=path, column="b").read(0) == 10


def test_without_the_files_extra_the_agent_names_it(tmp_path, path):
    config = tmp_path / "agent.toml"
    config.write_text(f'fleet = "f"\n[sensors.a]\nkind = "csv"\npath = "{path}"\ncolumn = "a"\n')
    program = "import sys; sys.modules['pandas'] = None; from hushwire_agent.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", program, "check", config], capture_output=True, text=True)
    assert done.returncode == 1
    assert "[files]" in done.stdout + done.stderr
    assert "Traceback" not in done.stderr


def test_a_lone_column_needs_no_name(open_source, path):
    path.write_text("time,a\n0,1.5\n1,2.5\n")
    assert open_source("csv", path=path).read(0) == 1.5


def test_a_column_can_be_taken_from_a_file_of_several_quantities(open_source, path):
    path.write_text("time;Temp (°C);RH (%)\n0;1,234;40\n1;2,345;41\n", encoding="utf-8")
    assert open_source("csv", path=path, column="Temp (°C)", decimal=",").read(0) == 1.234


def test_a_bad_file_or_column_is_refused_at_once(open_source, path):
    with pytest.raises(InputError, match="set column to one of a, b"):
        open_source("csv", path=path)
    with pytest.raises(InputError, match="pressure"):
        open_source("csv", path=path, column="pressure")
    with pytest.raises(InputError, match=r"absent\.csv"):
        open_source("csv", path=path.with_name("absent.csv"))


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("t,a\n0,1\n1,ERR\n2,3\n", "line 3.*list it in missing$"),
        ('t,a\n0,"1,234"\n1,"2,500"\n', 'Set decimal to "." or ","$'),
        ("t,Temp (°C),RH (%)\n0,1.5,40\n1,2.5,41\n", "set column to one of Temp"),
    ],
)
def test_advice_on_a_file_names_keys_and_no_flags(open_source, path, text, advice):
    path.write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=advice):
        open_source("csv", path=path)


@given(st.integers(), st.integers(), st.integers(-(10**12), 10**12))
def test_a_synthetic_value_depends_only_on_seeds_and_slot(open_source, seed, sensor_seed, slot):
    one, other = (open_source("synthetic", seed=seed, sensor_seed=sensor_seed) for _ in range(2))
    other.read(slot + 5)
    assert one.read(slot) == other.read(slot)


def test_synthetic_sensors_share_a_smooth_signal(open_source):
    def series(**options):
        source = open_source("synthetic", **options)
        return np.array([source.read(slot) for slot in range(2000)])

    signal = series(noise=0, spread=0)
    assert np.ptp(signal) > 50 * np.abs(np.diff(signal)).max()
    assert (series(sensor_seed=1) - signal).std() == pytest.approx(0.02, rel=0.1)
    assert (series(seed=1, sensor_seed=1) - signal).std() > 0.5
    assert series(noise=0)[0] != series(noise=0)[0]
