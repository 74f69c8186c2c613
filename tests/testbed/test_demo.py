import os
import shutil
import signal
import socket
import subprocess
from functools import partial

import httpx
import psutil
import pytest

from hushwire_testbed import demo_setup
from hushwire_testbed.processes import free_port, python_command
from tests.support.rig import eventually


def demo(*arguments, prelude="", **options):
    command = python_command("hushwire_testbed.cli", "main", "demo", *map(str, arguments))
    command[3] = prelude + command[3]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)


def get(port, path):
    answer = httpx.get(f"http://127.0.0.1:{port}/v1/fleets{path}", trust_env=False, timeout=30)
    return answer.json() if answer.is_success else {}


def gone(processes):
    def alive(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return not any(map(alive, processes))


@pytest.mark.parametrize("broker", ["mosquitto", "amqtt"])
def test_both_fleets_play_a_recording_through_a_real_broker(tmp_path, broker):
    if broker == "mosquitto" and not shutil.which("mosquitto"):
        pytest.skip("mosquitto is not on the PATH")
    rows = (
        ",".join([str(row), *(f"{20 + (row % 40) / 20 + i / 100:.2f}" for i in range(20))])
        for row in range(400)
    )
    (tmp_path / "rooms.csv").write_text(
        "\n".join(["time," + ",".join(f"room {i}" for i in range(20)), *rows])
    )
    port = free_port()
    env = os.environ | ({"PATH": str(tmp_path)} if broker == "amqtt" else {})
    with demo("--data", tmp_path / "rooms.csv", "--port", port, env=env) as process:
        try:
            eventually(
                lambda: any(
                    r["closed"] and r["answers"] for r in get(port, "/events/rounds").get("rounds", ())
                )
            )
            estimates = get(port, "/events/estimates")["estimates"]
            points = eventually(lambda: get(port, "/sums/signal")["points"])
            children = psutil.Process(process.pid).children(recursive=True)
        finally:
            process.send_signal(signal.SIGINT)
        output = process.communicate()[0]
    assert process.returncode == 0, output
    assert f"http://127.0.0.1:{port}/" in output
    assert f"Broker     {broker}" in output
    assert sorted(item["sensor"] for item in estimates) == sorted(f"room_{i}" for i in range(20))
    assert all(20 - item["bound"] <= item["value"] <= 22.2 + item["bound"] for item in estimates)
    assert all(abs(point["value"] - 21.1) <= 1.1 + 3 * point["stderr"] for point in points)
    assert eventually(lambda: gone(children))


def readings(port, fleet, sensor):
    found = get(port, f"/{fleet}/sensors/{sensor}/readings").get("readings", [])
    return [reading["value"] for reading in found] if len(found) >= 20 else []


def test_devices_have_several_quantities_as_real_sensors_give_them():
    port, fleets = free_port(), ("temperature", "door", "energy")
    with demo("--port", port) as process:
        try:
            eventually(lambda: get(port, "/sums"))
            temperature, door, energy = (eventually(partial(readings, port, name, "barn")) for name in fleets)
            assert get(port, "/pressure")["settings"]["unit"] == "hPa"
        finally:
            process.send_signal(signal.SIGINT)
        process.communicate()
    assert temperature == [round(value, 2) for value in temperature]
    assert set(door) <= {0, 1}
    assert energy == sorted(energy)


def test_a_recording_of_unlike_quantities_is_one_device(tmp_path):
    (tmp_path / "shed.csv").write_text("time,temperature (°C),humidity (%)\n0,20.5,40\n1,20.6,41\n")
    setup = demo_setup.recorded(tmp_path / "shed.csv", None, {})
    assert [fleet.unit for fleet in setup.fleets.values()] == ["°C", "%"]
    assert [source.fleet for source in setup.agents["shed"].values()] == list(setup.fleets)


def test_a_column_may_have_a_comma_in_its_name(tmp_path):
    (tmp_path / "pond.csv").write_text('time,"Temp, °C",level\n0,20.5,40\n1,20.6,41\n')
    with demo(
        "--data", tmp_path / "pond.csv", "--columns", "Temp, °C", "--port", free_port(), "--seconds", 0.1
    ) as process:
        output = process.communicate()[0]
    assert process.returncode == 0, output


def test_the_demo_goes_on_after_the_user_changes_its_sensors_and_fleets():
    port = free_port()
    with (
        demo("--port", port) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}/v1/fleets", trust_env=False, timeout=30) as http,
    ):
        try:
            eventually(lambda: get(port, "/humidity/sensors/barn"))
            http.patch("/humidity/sensors/barn", json={"name": "stable"}).raise_for_status()
            http.delete("/door").raise_for_status()
            assert any("stable: humidity" in line for line in process.stdout)
        finally:
            process.send_signal(signal.SIGINT)
        process.communicate()
    assert process.returncode == 0


def test_a_killed_demo_leaves_no_process(tmp_path):
    port = free_port()
    with demo("--port", port, env=os.environ | {"TMPDIR": str(tmp_path)}) as process:
        try:
            eventually(lambda: get(port, "/sums/signal").get("points"))
            children = psutil.Process(process.pid).children(recursive=True)
        finally:
            process.kill()
    assert len(children) >= 3
    assert eventually(lambda: gone(children))


def test_the_demo_stops_by_itself():
    with demo("--port", free_port(), "--seconds", 0.5) as process:
        assert "greenhouse: " in process.communicate()[0]
    assert process.returncode == 0


def test_columns_without_a_recording_are_refused():
    with demo("--port", free_port(), "--seconds", 0.5, "--columns", "a") as process:
        assert "--columns needs --data" in process.communicate()[0]
    assert process.returncode == 2


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken, demo("--port", taken.getsockname()[1]) as process:
        assert "choose another with --port" in process.communicate()[0]
    assert process.returncode == 1


def test_a_missing_extra_is_named():
    with demo("--port", free_port(), prelude="import sys; sys.modules['uvicorn'] = None; ") as process:
        assert "pip install 'hushwire[fusion]'" in process.communicate()[0]
    assert process.returncode == 1
