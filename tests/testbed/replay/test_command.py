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
from hushwire.protocol import topics
from hushwire.protocol.frames import framed_bytes
from hushwire.protocol.sums import SUM_BYTES
from hushwire_fusion.config import FusionConfig
from hushwire_testbed.cli import main
from hushwire_testbed.processes import python_command
from hushwire_testbed.replay import runs

SLOTS = 600
NAMES = ["=1+1", "<img src=x onerror=alert(1)>", "Zoë, loft"]


def walks():
    values = 20 + np.random.default_rng(1).normal(size=(SLOTS, len(NAMES))).cumsum(axis=0) / 7
    values[100:110, 1] = np.nan
    return values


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
    config = checked(FusionConfig, tomllib.loads("".join(Page(replay).text["pre"])), "report")
    assert (config.fleets["plant-1"].budget, config.fleets["plant-1"].period_s) == (0.2, 30)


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
        assert requests == [url]


def test_the_page_says_when_its_curve_uses_a_part_of_the_file(replay, tmp_path, monkeypatch):
    monkeypatch.setattr(runs, "CURVE_READINGS", 300)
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


def test_the_rivals_of_sums_pay_what_a_sum_costs(tmp_path):
    path = save(tmp_path / "a.csv", walks()[:40])
    _, *rivals = Replay(path, "--mode", "sums").report["comparison"]
    one_sum = framed_bytes(topics.sums("f", 5), SUM_BYTES)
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
@pytest.mark.parametrize("options", [[], ["--channel", "collision"], ["--mode", "sums", "--window", 1]])
def test_odd_little_files_replay(tmp_path, text, options):
    (tmp_path / "a.csv").write_text(text)
    assert Replay(tmp_path / "a.csv", *options).report["slots"] == text.count("\n") - 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--budget", 10], "budget: Input should be less than or equal to 1"),
        (["--budget", "nan"], "budget"),
        (["--period", "soon"], "such as 30"),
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
