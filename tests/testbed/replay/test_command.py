"""`hushwire replay` from file to files, through the real cores."""

import csv
import json
import shutil
import subprocess
import tomllib
from html.parser import HTMLParser

import numpy as np
import pytest
from click.testing import CliRunner

from hushwire.config import checked
from hushwire.protocol import costs, topics
from hushwire.protocol.sums import SUM_BYTES
from hushwire_agent.config import AgentConfig
from hushwire_agent.sources import Feeds
from hushwire_fusion.config import FusionConfig
from hushwire_testbed.cli import main
from hushwire_testbed.processes import python_command
from hushwire_testbed.replay import comparison

SLOTS = 600
NAMES = ["=1+1", "<img src=x onerror=alert(1)>", "Zoë, loft"]


def walks():
    values = 20 + np.random.default_rng(1).normal(size=(SLOTS, len(NAMES))).cumsum(axis=0) / 7
    values[100:110, 1] = np.nan
    return values.round(3)


def save(path, values, names=NAMES):
    with path.open("w", encoding="utf-8", newline="") as file:
        rows = ([30 * slot, *row] for slot, row in enumerate(values.tolist()))
        csv.writer(file).writerows([["time", *names], *rows])
    return path


def invoke(*arguments):
    return CliRunner().invoke(main, ["replay", *map(str, arguments)], catch_exceptions=False)


class Replay:
    def __init__(self, path, *options):
        self.folder = path.with_suffix(".out")
        self.result = invoke(path, "--out", self.folder, *options)
        assert self.result.exit_code == 0, self.result.output
        self.report = json.loads((self.folder / "report.json").read_text(encoding="utf-8"))

    def rows(self, name):
        with (self.folder / f"{name}.csv").open(encoding="utf-8", newline="") as file:
            return list(csv.reader(file))

    def score(self, scheme):
        return next(score for score in self.report["comparison"] if score["scheme"] == scheme)

    def configs(self):
        service, agent = (tomllib.loads(text) for text in Page(self).text["pre"] if text.strip())
        return checked(FusionConfig, service, "service"), checked(AgentConfig, agent, "agent")

    def numbers(self, name):
        return np.array([[float(cell or "nan") for cell in row[1:]] for row in self.rows(name)[1:]])


class Page(HTMLParser):
    """The tags of a replay's page, and the text directly inside each kind of tag."""

    def __init__(self, replay):
        super().__init__()
        self.text = {}
        self.feed((replay.folder / "report.html").read_text(encoding="utf-8"))

    def handle_data(self, data):
        self.text.setdefault(self.lasttag, []).append(data)


@pytest.fixture(scope="module")
def replay(tmp_path_factory):
    return Replay(save(tmp_path_factory.mktemp("replay") / "plant 1.csv", walks()), "--budget", 0.2)


@pytest.mark.parametrize("name", ["live", "history", "bound"])
def test_tables_are_shaped_like_the_input_and_hold_no_formula(replay, name):
    header, *rows = replay.rows(name)
    assert header == ["time", "'=1+1", *NAMES[1:]]
    assert [row[0] for row in rows] == [str(30 * slot) for slot in range(SLOTS)]


def test_every_reading_is_within_its_written_bound(replay):
    known = ~np.isnan(walks())
    assert (abs(replay.numbers("live") - walks()) <= replay.numbers("bound"))[known].all()
    assert replay.report["details"]["outside_bound"] == 0


def test_the_report_agrees_with_the_tables(replay):
    scores = {score["scheme"]: score for score in replay.report["comparison"]}
    for name in ("live", "history"):
        error = replay.numbers(name) - walks()
        assert scores[f"hushwire, {name}"]["rmse"] == pytest.approx(np.sqrt(np.nanmean(error**2)))
        assert scores[f"hushwire, {name}"]["worst_error"] == np.nanmax(abs(error))
    assert replay.report["readings"] == np.isfinite(walks()).sum()
    for scheme in ("periodic sampling", "deadband", "swinging door"):
        assert scores[scheme]["messages"] == pytest.approx(replay.report["messages"], rel=0.03)
        assert scheme in replay.result.stdout


def test_history_is_the_input(replay):
    np.testing.assert_array_equal(replay.numbers("history"), walks())
    assert "History has every reading exactly" in " ".join(replay.result.stdout.split())


def test_traffic_has_every_wire_byte_in_its_slot(replay):
    report, (header, *rows) = replay.report, replay.rows("traffic")
    assert (header, len(rows)) == (["time", "bytes"], SLOTS)
    total = sum(int(row[1]) for row in rows)
    assert total == report["uplink_bytes"] + report["downlink_bytes"] > 140 * report["messages"]
    assert sum(report["monthly_bytes"]) == pytest.approx(total * 31 * 86_400 / (30 * SLOTS), rel=0.25)


def test_the_rivals_are_matched_in_error_and_in_bytes(replay):
    ours, batcher = replay.score("hushwire, live"), replay.score("batcher, equal bytes")
    assert replay.score("deadband, equal error")["rmse"] == ours["rmse"]
    assert batcher["uplink_bytes"] == pytest.approx(ours["uplink_bytes"] + ours["downlink_bytes"], rel=0.02)


def test_unlike_quantities_are_one_device_with_a_fleet_each(tmp_path):
    values = (walks() * [1, 50, 300]).round(2)
    values[:, 2] %= 360
    names = ["Temperature (°C)", "Pressure (hPa)", "vane"]
    options = "--data-plan", "3 MB/month", "--kind", "vane=angle", "--keepalive", 900
    replay = Replay(save(tmp_path / "a.csv", values.round(2), names), *options)
    np.testing.assert_array_equal(replay.numbers("history"), values.round(2))
    assert replay.report["device"]
    assert len(replay.report["monthly_bytes"]) == 1
    assert replay.report["monthly_bytes"][0] <= 3e6
    ours, rival = (
        replay.score(name)["rmse_by_sensor"] for name in ("hushwire, live", "deadband, equal error")
    )
    assert all(theirs <= own for theirs, own in zip(rival, ours, strict=True))
    assert replay.report["details"]["by_sensor"][2]["worst_error"] <= 180
    assert replay.report["details"]["outside_bound"] == 0
    service, agent = replay.configs()
    assert [(fleet.unit, fleet.kind) for fleet in service.fleets.values()] == [
        ("°C", None),
        ("hPa", None),
        ("", "angle"),
    ]
    assert (list(agent.fleets), agent.data_plan, agent.keepalive_s) == (
        list(service.fleets),
        "3 MB/month",
        900,
    )


def test_a_resolution_rounds_history(tmp_path):
    replay = Replay(save(tmp_path / "a.csv", walks()[:50]), "--resolution", 0.5)
    assert abs(replay.numbers("history") - walks()[:50]).max() <= 0.25
    assert not (replay.numbers("history") % 0.5).any()


def test_pings_are_paid_for(tmp_path):
    path = save(tmp_path / "a.csv", np.ones((100, 3)))
    seldom, often = (Replay(path, "--keepalive", seconds).report for seconds in (60_000, 30))
    assert often["upkeep_bytes"] - seldom["upkeep_bytes"] > 200 * costs.ping_bytes()


def test_progress_goes_to_standard_error(replay):
    assert "100%" in replay.result.stderr
    assert "Replaying" not in replay.result.stdout


def test_later_rows_never_change_earlier_answers(replay, tmp_path):
    changed = walks()
    changed[400:] = 1e4 * np.random.default_rng(2).normal(size=(SLOTS - 400, len(NAMES)))
    for values in (changed, walks()[:400]):
        other = Replay(save(tmp_path / "other.csv", values), "--budget", 0.2)
        for name in ("live", "bound"):
            assert other.rows(name)[:401] == replay.rows(name)[:401]


def test_the_service_takes_the_recommended_config(replay):
    config, agent = replay.configs()
    assert list(agent.fleets) == ["plant-1"]
    assert (config.fleets["plant-1"].budget, config.fleets["plant-1"].period_s) == (0.2, 30)


def test_the_recommended_agent_reads_the_file_as_the_replay_did(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = ["01/02/24 10:00;1,250", "01/02/24 10:01;-99", "01/02/24 10:02;2,500", "01/02/24 10:04;3,750"]
    (tmp_path / "a.csv").write_text("\n".join(["time;a", *rows]))
    options = "--missing=-99", "--decimal=,", "--dates=dmy", "--period=2min"
    _, agent = Replay(tmp_path / "a.csv", *options).configs()
    assert agent.sensors["a"].missing == ("-99",)
    read = agent.sensors["a"].reader(Feeds())
    assert [read(slot) for slot in range(3)] == [1.25, 2.5, 3.75]


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium on the PATH")
def test_the_page_shows_names_as_text_and_loads_nothing(replay):
    from playwright.sync_api import sync_playwright

    url = (replay.folder / "report.html").as_uri()
    with (
        sync_playwright() as driver,
        driver.chromium.launch(executable_path=shutil.which("chromium")) as browser,
    ):
        page = browser.new_page(viewport={"width": 390, "height": 800})
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(url)
        assert NAMES[1] in page.inner_text("body")
        assert (page.locator("img, script").count(), page.locator("svg").count()) == (0, 2)
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        page.locator("summary").first.click()
        assert page.eval_on_selector_all(
            "td", "cells => cells.every(c => c.getBoundingClientRect().right <= 390)"
        )
        assert requests == [url]


def test_the_page_says_when_its_curve_uses_a_part_of_the_file(replay, tmp_path, monkeypatch):
    monkeypatch.setattr(comparison, "CURVE_READINGS", 300)
    partial = Replay(save(tmp_path / "a.csv", walks()))
    assert "a part of the file: the first 100 slots" in "".join(Page(partial).text["p"])
    assert "a part of the file" not in "".join(Page(replay).text["p"])


def test_sums_give_a_row_for_each_slot_of_each_whole_window(tmp_path):
    signal = 5 + np.sin(np.arange(43) / 5)
    values = signal[:, None] + np.random.default_rng(3).normal(0, 0.001, (43, 16))
    replay = Replay(save(tmp_path / "a.csv", values, [f"s{n}" for n in range(16)]), "--mode", "sums")
    assert replay.rows("signal")[0] == ["time", "value", "stderr"]
    value, stderr = replay.numbers("signal").T
    assert (abs(value - signal[:40]) < 5 * stderr).all()
    assert replay.report["details"]["windows"] == 10


@pytest.mark.parametrize(("method", "noise"), [("paper", 1e-4), ("default", 3.0)])
def test_sums_say_which_slots_are_trusted(tmp_path, method, noise):
    rng = np.random.default_rng(4)
    signal = rng.normal(size=16)
    path = save(
        tmp_path / "a.csv", signal[:, None] + rng.normal(0, noise, (16, 40)), [f"s{n}" for n in range(40)]
    )
    replay = Replay(path, "--mode", "sums", "--method", method)
    assert replay.report["settings"]["method"] == method
    assert replay.numbers("trusted").ravel().tolist() == [noise < 1] * 16
    assert (abs(replay.numbers("signal")[:, 0] - signal).max() < 0.001) == (noise < 1)


def test_the_rivals_of_sums_pay_what_a_sum_costs(tmp_path):
    path = save(tmp_path / "a.csv", walks()[:40])
    _, *rivals = Replay(path, "--mode", "sums").report["comparison"]
    one_sum = costs.wire_bytes(topics.sums("f", 5), SUM_BYTES)
    assert [rival["uplink_bytes"] / rival["messages"] for rival in rivals] == [one_sum] * 3


def test_a_warning_to_the_whole_fleet_is_printed_once(tmp_path):
    # In a process of its own, since pytest catches what is logged in this one.
    arguments = "replay", str(save(tmp_path / "a.csv", walks()[:8])), "--mode", "sums"
    command = python_command("hushwire_testbed.cli", "main", *arguments)
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert result.stderr.count("too small for its window") == 1


def test_options_reach_the_fleet(tmp_path):
    path = save(tmp_path / "a.csv", walks()[:120])
    replay = Replay(path, "--max-error", 0.01, "--period", "1min", "--columns", "Zoë, loft", "--window", 3)
    assert replay.rows("bound")[0] == ["time", "Zoë, loft"]
    assert np.nanmax(replay.numbers("bound")) <= 0.01
    assert replay.report["settings"]["period_s"] == 60
    assert "--window has no effect" in replay.result.stderr


@pytest.mark.parametrize(
    "text", ["a\n1\n", "a,b\n" + "0,0\n" * 9, "t,a,b\n0,1,\n1e-6,,\n2e-6,3,\n", "a\n1e99\n-1e99\n1e-300\n"]
)
@pytest.mark.parametrize(
    "options", [[], ["--device"], ["--channel", "collision"], ["--mode", "sums", "--window", 1]]
)
def test_odd_little_files_replay(tmp_path, text, options):
    (tmp_path / "a.csv").write_text(text)
    assert Replay(tmp_path / "a.csv", *options).report["slots"] == text.count("\n") - 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--budget", 10], "budget: Input should be less than or equal to 1"),
        (["--budget", "nan"], "budget"),
        (["--period", "soon"], "such as 30"),
        (["--data-plan", "plenty"], "is not a plan such as"),
        (["--data-plan", "1 kB/month"], "the smallest that would do"),
        (["--device", "--mode", "sums"], "measures one quantity"),
        (["--kind", "a=angle"], "needs --device"),
        (["--device", "--kind", "a=angle"], "none of"),
        (["--kind", "round"], "'angle'"),
        (["--period", 0], "positive"),
        (["--columns", "cellar"], "'Zoë, loft'"),
        (["--mode", "sums", "--window", 8], "less than a --window of 8"),
    ],
)
def test_a_bad_option_gets_its_cause_and_writes_nothing(tmp_path, options, cause):
    result = invoke(save(tmp_path / "a.csv", walks()[:5]), "--out", tmp_path / "out", *options)
    assert result.exit_code != 0
    assert cause in result.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("linked", [False, True])
def test_the_input_is_never_overwritten(tmp_path, linked):
    path = save(tmp_path / ("a.csv" if linked else "history.csv"), walks()[:5])
    if linked:
        (tmp_path / "live.csv").symlink_to(path)
    before = path.read_bytes()
    assert "would overwrite the input" in invoke(path, "--out", tmp_path).stderr
    assert path.read_bytes() == before


def test_alarm_limits_are_counted_priced_and_written_into_the_config(tmp_path):
    values = (-18 + np.random.default_rng(2).normal(size=(300, 1))).clip(max=-16.6).round(2)
    values[[100, 105, 250], 0] = -16.4
    replay = Replay(save(tmp_path / "freezer.csv", values, ["chest"]), "--alarm-above", "-16.5")
    alarms = replay.report["details"]["alarms"]
    assert (alarms["alarms"], alarms["readings_past"], alarms["shown_safe"]) == (2, 3, 0)
    assert alarms["shown_safe_without"] > 0
    assert (replay.numbers("live")[[100, 105, 250]] > -16.5).all()
    assert "raised 2 alarms" in " ".join(replay.result.output.split())
    assert replay.configs()[0].fleets["freezer"].alarm_above == -16.5
