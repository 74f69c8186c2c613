import contextlib
import os
import subprocess
import sys

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from hushwire.errors import InputError
from hushwire_agent.sources import File, ReadError, Source


@pytest.fixture
def file(tmp_path):
    return tmp_path / "value"


def has_ended(pid):
    """A zombie counts: in a container nothing may reap an orphan."""
    with contextlib.suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        for _ in range(200):
            with contextlib.suppress(psutil.TimeoutExpired):
                process.wait(0.05)
            if process.status() == psutil.STATUS_ZOMBIE:
                return True
        return False
    return True


def test_the_range_applies_after_scale_and_offset(open_source, file):
    source = open_source("file", path=file, scale=1.8, offset=32, min=32, max=212)
    for text, value in [("0\n", 32), (" 1e2 ", 212)]:
        file.write_text(text)
        assert source.read(0) == value
    file.write_text("101")
    with pytest.raises(ReadError, match=r"213\.8 is outside the valid range, 32 to 212"):
        source.read(0)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b"", "not a number"),
        (b"\xff\xfe", "not a number"),
        (b"nan", "not a finite number"),
        (b"1e308", "not a finite number"),
        pytest.param(b"1" * 100_000, "more than 65,536 bytes", id="long"),
    ],
)
def test_a_bad_file_is_a_fault_until_it_is_good(open_source, file, content, cause):
    if content is not None:
        file.write_bytes(content)
    source = open_source("file", path=file, scale=10)
    with pytest.raises(ReadError, match=cause):
        source.read(0)
    file.write_text("0")
    assert source.read(1) == 0


@given(st.integers(-99_999, 99_999), st.integers(-999, 999), st.integers(-999, 999))
def test_scale_and_offset_apply_in_decimal(hundredths, scale, offset):
    config = File(path="unread", scale=scale / 1000, offset=offset / 10)
    assert config.calibrate(hundredths / 100) == (hundredths * scale + offset * 10_000) / 100_000


@given(st.integers(-999_999, 999_999), st.integers(-20, 20))
def test_a_float32_is_its_shortest_decimal(digits, exponent):
    written = float(f"{digits}e{exponent}")
    for value in (np.float32(written), np.array(written, np.float32)):
        assert Source(lambda slot, value=value: value).read(0) == written


def test_an_abandoned_file_is_not_fresh(open_source, file):
    file.write_text("5")
    source = open_source("file", path=file, max_age_s=600)
    assert source.read(0) == 5
    os.utime(file, (0, 0))
    with pytest.raises(ReadError, match="max_age_s"):
        source.read(1)


@pytest.mark.parametrize(
    ("kind", "options", "cause"),
    [
        ("dht22", {}, "does not match any of the expected tags"),
        ("w1", {"idd": "28-1"}, "idd"),
        ("w1", {"min": 5, "max": 1}, "is above max"),
        ("w1", {"scale": float("nan")}, "finite"),
        ("w1", {"timeout_s": 0}, "timeout_s"),
        ("synthetic", {"timeout_s": 1}, "timeout_s"),
        ("command", {"command": "cat a | head"}, "valid list"),
        ("python", {"callable": "os.getpid"}, "callable"),
        ("mqtt", {"topic": "tele/plug+/SENSOR"}, "whole level"),
        ("mqtt", {"topic": "tele/#/SENSOR"}, "only at the end"),
        ("mqtt", {"topic": "t", "broker": {"password": "x"}}, "broker.password"),
        ("stdin", {"pattern": "("}, "not a regular expression"),
        ("stdin", {"pattern": "(a)(b)"}, "only the value"),
        ("stdin", {"reduce": "median"}, "'mean', 'min', 'max' or 'sum'"),
        ("gpio", {"line": 4, "total": True}, "needs count"),
        ("gpio", {"line": 4, "count": "both", "reduce": "max"}, "is for levels"),
    ],
)
def test_a_bad_config_names_its_cause(open_source, kind, options, cause):
    with pytest.raises(ValidationError, match=cause):
        open_source(kind, **options)


def test_a_command_gives_a_number_or_a_field(open_source):
    assert open_source("command", command=["echo", "21.5"]).read(0) == 21.5
    assert open_source("command", command=["echo", '{"t": [1, 2]}'], field="t.1").read(0) == 2


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (["echo", "$((1+1))"], "not a number"),
        (["sh", "-c", "echo 3; echo no bus >&2; exit 4"], "status 4: 'no bus'"),
        (["./no-such-program"], "No such file"),
        (["yes"], "more than 65,536 bytes"),
    ],
)
def test_a_failing_command_is_a_fault(open_source, command, cause):
    with pytest.raises(ReadError, match=cause):
        open_source("command", command=command, timeout_s=60).read(0)


def test_a_command_may_complain_at_length(open_source):
    command = ["sh", "-c", "head -c 1000000 /dev/zero >&2; echo 7"]
    assert open_source("command", command=command, timeout_s=60).read(0) == 7


def test_a_command_does_not_see_the_agents_password(open_source, monkeypatch):
    monkeypatch.setenv("HUSHWIRE_MQTT_PASSWORD", "1")
    assert open_source("command", command=["sh", "-c", "echo ${HUSHWIRE_MQTT_PASSWORD:-0}"]).read(0) == 0


@pytest.mark.parametrize("quiet", ["", "exec >&- 2>&-;"])
def test_a_slow_command_is_killed_with_its_children(open_source, file, quiet):
    command = ["sh", "-c", f'{quiet} sleep 100 & echo $! > "$0"; wait', str(file)]
    with pytest.raises(ReadError, match="killed after timeout_s = 1"):
        open_source("command", command=command, timeout_s=1).read(0)
    assert has_ended(int(file.read_text()))


def test_an_agent_exits_cleanly_amid_reads_and_leaves_no_command_behind(file):
    os.mkfifo(file)
    agent = f"""
from hushwire_agent.runtime.sampler import Sampler
from hushwire_agent.sources import Command
from hushwire_agent.sources import Feeds
from hushwire_agent.sources import Stdin
slow = Command(command=["sh", "-c", 'sleep 0.2; echo $$ > "$0"; exec sleep 100', {str(file)!r}])
Sampler({{"a": slow.open(Feeds()), "b": Stdin().open(Feeds())}}, lambda: None).start(0, 0, 1)
print(open({str(file)!r}).read())
"""
    with subprocess.Popen(
        [sys.executable, "-c", agent], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        assert process.wait() == 0
        assert has_ended(int(process.stdout.read()))


@pytest.fixture
def probe(open_source, tmp_path, monkeypatch):
    """Opens a name in a user's module."""
    monkeypatch.setattr(sys, "path", sys.path[:])
    (tmp_path / "users_probe.py").write_text(
        "import sys\n"
        "steps = iter([lambda: 1 / 0, lambda: None, sys.exit, lambda: 4])\n"
        "def read():\n"
        "    return next(steps)()\n"
    )
    yield lambda name: open_source("python", callable=f"users_probe:{name}", path=tmp_path)
    del sys.modules["users_probe"]


def test_a_callable_that_fails_is_called_again(probe):
    source = probe("read")
    for cause in ["ZeroDivisionError", "None is not a number", "SystemExit"]:
        with pytest.raises(ReadError, match=cause):
            source.read(0)
    assert source.read(0) == 4


@pytest.mark.parametrize(("name", "cause"), [("absent", "no attribute 'absent'"), ("steps", "not callable")])
def test_a_callable_that_cannot_be_loaded_is_refused_at_once(probe, name, cause):
    with pytest.raises(InputError, match=cause):
        probe(name)
