import pytest

from hushwire_agent.sources import Feeds, ReadError, discover

W1 = "bus/w1/devices/28-0316a2794cff"
ROOM = "72 01 4b 46 7f ff 0e 10 57"


def w1_slave(scratchpad, millidegrees, verdict="YES"):
    return f"{scratchpad} : crc={scratchpad[-2:]} {verdict}\n{scratchpad} t={millidegrees}"


class FakeSysfs:
    def __init__(self, root, open_source):
        self.root = root
        self.open = lambda kind, **options: open_source(kind, sysfs=root, **options)

    def write(self, folder, files):
        (self.root / folder).mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (self.root / folder / name).write_text(f"{text}\n")

    def link(self, name, target):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).symlink_to(self.root / target)

    def hwmon(self, number, device, **files):
        self.write(f"devices/{device}/hwmon/hwmon{number}", files)
        self.link(f"class/hwmon/hwmon{number}", f"devices/{device}/hwmon/hwmon{number}")
        self.link(f"class/hwmon/hwmon{number}/device", f"devices/{device}")

    def iio(self, number, device, **files):
        self.write(f"devices/{device}/iio:device{number}", files)
        self.link(f"bus/iio/devices/iio:device{number}", f"devices/{device}/iio:device{number}")


@pytest.fixture
def sysfs(tmp_path, open_source):
    return FakeSysfs(tmp_path, open_source)


@pytest.mark.parametrize(
    ("report", "celsius"),
    [
        (w1_slave(ROOM, 23125), 23.125),
        (w1_slave("5e ff 4b 46 7f ff 02 10 b6", -10125), -10.125),
        (w1_slave("00 00 4b 46 7f ff 10 10 08", 0), 0),
        (w1_slave("50 05 4b 46 7f ff 10 10 bd", 85000), 85),
    ],
)
def test_w1_reads_the_only_thermometer(sysfs, report, celsius):
    sysfs.write(W1, {"w1_slave": report})
    sysfs.write("bus/w1/devices/w1_bus_master1", {})
    sysfs.write("bus/w1/devices/00-800000000000", {})  # what a floating data line makes up
    assert sysfs.open("w1").read(0) == celsius


@pytest.mark.parametrize(
    ("report", "cause"),
    [
        (w1_slave(ROOM, 23125, "NO"), "CRC"),
        ("", "CRC"),
        (w1_slave(ROOM, 23125).splitlines()[0], "CRC"),
        (w1_slave("00 00 00 00 00 00 00 00 00", 0), "zeros"),
        (w1_slave("50 05 4b 46 7f ff 0c 10 1c", 85000), "power-on"),
        (w1_slave("aa 00 4b 46 ff ff 0c 10 87", 85000), "power-on"),  # a DS18S20 counts half degrees
        (w1_slave("ff 07 4b 46 7f ff 01 10 2f", 127937), "short of power"),
    ],
)
def test_w1_refuses_a_false_reading_and_recovers(sysfs, report, cause):
    sysfs.write(W1, {"w1_slave": report})
    source = sysfs.open("w1")
    with pytest.raises(ReadError, match=cause):
        source.read(0)
    sysfs.write(W1, {"w1_slave": w1_slave(ROOM, 23125)})
    assert source.read(1) == 23.125


@pytest.mark.parametrize(
    ("scratchpad", "millidegrees", "outcome"),
    [
        ("fd 7f 81 17 f0 ff ff ff 00", 2_047_750, "not connected"),
        ("91 01 82 17 f0 ff ff ff 00", 25_000, "shorted to ground"),
        ("91 01 84 17 f3 ff ff ff 00", 25_062, "shorted to the supply"),
        ("80 3e 80 17 f0 ff ff ff 00", 1_000_000, 1000),
        ("91 01 4b 46 70 ff 0f 10 00", 25_062, 25.062),  # a DS1825
        ("91 01 ff ff f0 ff ff ff 00", 25_062, 25.062),  # a MAX31826
    ],
)
def test_w1_heeds_the_fault_bit_of_a_max31850_alone(sysfs, scratchpad, millidegrees, outcome):
    sysfs.write("bus/w1/devices/3b-000000000001", {"w1_slave": w1_slave(scratchpad, millidegrees)})
    if isinstance(outcome, str):
        with pytest.raises(ReadError, match=outcome):
            sysfs.open("w1").read(0)
    else:
        assert sysfs.open("w1").read(0) == outcome


def test_w1_blocks_so_it_is_not_read_inline(sysfs):
    assert not sysfs.open("w1").instant


def test_w1_may_be_plugged_in_later_but_is_never_guessed(sysfs):
    source = sysfs.open("w1")
    with pytest.raises(ReadError, match="no w1 sensor is present"):
        source.read(0)
    sysfs.write(W1, {"w1_slave": w1_slave(ROOM, 23125)})
    assert source.read(1) == 23.125
    sysfs.write("bus/w1/devices/28-000000000002", {"w1_slave": w1_slave(ROOM, 5000)})
    with pytest.raises(ReadError, match=r'2 sensors fit.*id = "28-000000000002"; id = "28-0316a2794cff"'):
        source.read(2)
    assert sysfs.open("w1", id="28-000000000002").read(2) == 5


@pytest.mark.parametrize(
    ("file", "text", "value"),
    [
        ("temp1_input", -5250, -5.25),
        ("in0_input", 3300, 3.3),
        ("curr1_input", 250, 0.25),
        ("power1_input", 1_500_000, 1.5),
        ("power1_average", 2_500_000, 2.5),
        ("energy1_input", 7_000_000, 7),
        ("humidity1_input", 45_500, 45.5),
        ("fan1_input", 1200, 1200),
    ],
)
def test_hwmon_gives_natural_units(sysfs, file, text, value):
    sysfs.hwmon(0, "1-0040", name="chip", **{file: text})
    assert sysfs.open("hwmon", name="chip").read(0) == value


def test_hwmon_follows_name_and_label_when_the_numbers_change(sysfs):
    sysfs.hwmon(0, "nvme0", name="nvme", temp1_input=30_000, temp1_label="Core 0")
    sysfs.hwmon(1, "cpu", name="coretemp", temp1_input=50_000, temp2_input=41_000, temp2_label="Core 0")
    source = sysfs.open("hwmon", name="coretemp", label="Core 0")
    assert source.read(0) == 41
    chips = sysfs.root / "class/hwmon"
    (chips / "hwmon1").rename(chips / "hwmon7")
    (chips / "hwmon0").rename(chips / "hwmon1")
    assert source.read(1) == 41
    with pytest.raises(ReadError, match=r'no sensors fit.*label = "Core 0"'):
        sysfs.open("hwmon", label="Core 9").read(0)


def test_hwmon_heeds_the_chips_fault_flag(sysfs):
    sysfs.hwmon(0, "1-004c", name="lm90", temp1_input=30_000, temp1_fault=0, temp2_input=0, temp2_fault=1)
    assert sysfs.open("hwmon", channel="temp1").read(0) == 30
    with pytest.raises(ReadError, match="temp2_fault"):
        sysfs.open("hwmon", channel="temp2").read(0)


@pytest.mark.parametrize(
    ("files", "channel", "value"),
    [
        ({"in_temp_input": 21_500, "in_temp_raw": 9, "in_temp_scale": 10}, "temp", 21.5),
        ({"in_pressure_input": "101.325000000"}, "pressure", 101.325),
        ({"in_humidityrelative_input": 40_250}, "humidityrelative", 40.25),
        ({"in_temp_raw": 300, "in_temp_offset": -100, "in_temp_scale": 62.5}, "temp", 12.5),
        ({"in_voltage0_raw": 800, "in_voltage0_scale": 2, "in_voltage_scale": 5}, "voltage0", 1.6),
        ({"in_voltage1_raw": 800, "in_voltage0_scale": 2, "in_voltage_scale": 5}, "voltage1", 4),
        ({"in_voltage0_raw": 800, "in_voltage_offset": 200, "in_voltage0_scale": 2}, "voltage0", 2),
        (
            {"in_voltage0-voltage1_raw": -500, "in_voltage-voltage_scale": 3, "in_voltage_scale": 5},
            "voltage0-voltage1",
            -1.5,
        ),
        ({"in_accel_z_raw": 1000, "in_accel_scale": 0.0098}, "accel_z", 9.8),
        (
            {"in_temp_object_raw": 15_000, "in_temp_offset": -13_657.5, "in_temp_scale": 20},
            "temp_object",
            26.85,
        ),
        ({"in_voltage0_mean_raw": 800, "in_voltage0_scale": 2}, "voltage0_mean", 1.6),
        ({"in_accel_x_peak_raw": 1000, "in_accel_x_scale": 0.0098}, "accel_x_peak", 9.8),
        ({"in_current0_raw": 100, "scale": 4}, "current0", 0.4),
        ({"in_illuminance_raw": 321}, "illuminance", 321),
    ],
)
def test_iio_applies_the_most_specific_offset_and_scale(sysfs, files, channel, value):
    sysfs.iio(0, "1-0076", name="chip", **files)
    assert sysfs.open("iio", name="chip", channel=channel).read(0) == value


def test_iio_never_takes_an_unreadable_scale_for_one(sysfs):
    sysfs.iio(0, "1-0048", name="ads1015", in_voltage0_raw=800)
    sysfs.write("bus/iio/devices/iio:device0/in_voltage_scale", {})
    with pytest.raises(ReadError, match="in_voltage_scale"):
        sysfs.open("iio").read(0)


def test_thermal_selects_a_zone_by_type(sysfs):
    sysfs.write("class/thermal/thermal_zone0", {"type": "gpu-thermal", "temp": 60_000})
    sysfs.write("class/thermal/thermal_zone1", {"type": "cpu-thermal", "temp": 48_312})
    sysfs.write("class/thermal/cooling_device0", {"type": "cpu-thermal"})
    assert sysfs.open("thermal", type="cpu-thermal").read(0) == 48.312


def test_discover_gives_a_working_config_for_each_sensor(sysfs):
    assert discover(sysfs.root) == []
    sysfs.write(W1, {"w1_slave": w1_slave(ROOM, 1000)})
    sysfs.hwmon(0, "28-0316a2794cff", name="w1_slave_temp", temp1_input=1000)
    sysfs.hwmon(1, "1-0048", name="lm75", temp1_input=2000)
    sysfs.hwmon(2, "1-0049", name="lm75", temp1_input=3000)
    sysfs.iio(0, "1-0076", name="bme280", in_pressure_input=4, in_temp_input=5000)
    sysfs.iio(1, "1-0077", name="bme280", in_temp_input=6000)
    sysfs.write("class/thermal/thermal_zone0", {"type": "cpu-thermal", "temp": 7000})
    descriptions, configs, quantities, units = zip(*discover(sysfs.root), strict=True)
    assert [config.open(Feeds()).read(0) for config in configs] == [1, 2, 3, 4, 5, 6, 7]
    assert (quantities[3:5], units[3:5]) == (("pressure", "temperature"), ("kPa", "°C"))
    assert descriptions[0] == "DS18B20 28-0316a2794cff (°C)"
    assert [
        {"kind": config.kind}
        | {k: v for k, v in config.model_dump(mode="json", exclude_defaults=True).items() if k != "sysfs"}
        for config in configs[2::2]
    ] == [
        {"kind": "hwmon", "name": "lm75", "channel": "temp1", "device": "1-0049"},
        {"kind": "iio", "name": "bme280", "channel": "temp", "device": "1-0076"},
        {"kind": "thermal", "type": "cpu-thermal"},
    ]
