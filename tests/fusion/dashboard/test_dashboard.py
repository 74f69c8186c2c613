import csv
import re
import shutil
import threading
import tomllib
from datetime import datetime, timedelta
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.rig import Rig, eventually
from tests.support.scripted import THRESHOLD, ScriptedFleet

TOKENS = {"HUSHWIRE_API_TOKEN": "operator-token", "HUSHWIRE_READ_TOKEN": "viewer-token"}
MARKUP = "<img src=x onerror=alert(1)>"

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("the dashboard is tested in Chromium, which is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture(scope="module")
def rig(browser, tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("dashboard")) as rig:
        yield rig


@pytest.fixture
def page(browser):
    """Fails the test on a script error, a breach of the security policy, or a request to another machine."""
    with browser.new_context(
        locale="en-GB", timezone_id="UTC", viewport={"width": 1280, "height": 900}
    ) as context:
        page, faults = context.new_page(), []
        page.set_default_timeout(60_000)
        page.on("pageerror", faults.append)
        page.on(
            "console", lambda note: re.search("Security Policy|WARN", note.text) and faults.append(note.text)
        )
        page.on(
            "request", lambda sent: sent.url.startswith(("http://127.0.0.1:", "data:")) or faults.append(sent)
        )
        yield page
    assert not faults


def traces(page, chart):
    page.wait_for_selector(f"#{chart} .trace", state="attached")
    return page.evaluate("id => document.getElementById(id).data.map(trace => trace.y)", chart)


def test_an_events_fleet_is_charted_steered_and_live(rig, page):
    fleet = ScriptedFleet(rig, "rooms", unit=MARKUP)
    fleet.say(
        [
            ("attic", -20, [9.0, 10.0]),
            ("attic", -10, [11.0, None, 12.0]),
            ("cellar", -5, 4.0),
            ("door", -5, None),
        ]
    )
    page.goto(f"{rig.url}/#rooms")
    band, forecast, readings = traces(page, "sensor-chart")
    assert readings[readings.index(9) : readings.index(12) + 1] == [9, 10, *[None] * 7, 11, None, 12]
    assert set(forecast) == {None, 12}
    assert set(band) == {None, 12 - THRESHOLD, 12, 12 + THRESHOLD}
    expect(page.locator("#sensor-note")).to_contain_text("the fleet's budget")
    expect(page.locator("#sensor-value")).to_contain_text(MARKUP)
    expect(page.locator("main img")).to_have_count(0)
    expect(page.locator("#reporting")).to_have_text("2 of 3")
    expect(page.locator("#sensors tr", has_text="door")).to_contain_text("fault")

    page.get_by_role("link", name="cellar").click()
    fleet.say([("cellar", -2, 7.0)])
    expect(page.locator("#sensor-value")).to_have_text(re.compile("^7"))

    page.get_by_label("Budget").fill("7")
    page.get_by_role("button", name="Apply").click()
    expect(page.locator("#saved-note")).to_contain_text("the budget is now 7%")
    assert (rig.get("/rooms")["settings"]["budget"], rig.get("/rooms")["settings"]["unit"]) == (0.07, MARKUP)

    with page.expect_response(lambda answer: answer.request.method == "POST") as opened:
        page.get_by_role("button", name="Open a round").click()
    expect(page.locator("#rounds td").first).to_have_text(str(opened.value.json()["epoch"]))


def test_a_reading_keeps_its_digits_and_its_chart_outlasts_a_rename_elsewhere(rig, page):
    fleet = ScriptedFleet(rig, "meters", unit="Wh")
    fleet.say([("old", 0, 1_234_567.0)])
    page.goto(f"{rig.url}/#meters")
    expect(page.locator("#sensor-value")).to_contain_text("1,234,567")
    rig.http.patch(f"{fleet.path}/sensors/old", json={"name": "new"}).raise_for_status()
    expect(page.locator("#sensor-name")).to_have_text("new")
    rig.http.delete(fleet.path)


def test_an_operator_sets_a_limit_and_the_first_page_shows_the_alarm(rig, page):
    cold, damp = ScriptedFleet(rig, "cold", unit="°C"), ScriptedFleet(rig, "damp", unit="%")
    cold.say([("t1", -3, [-20.0, -19.0])], agent="shop")
    damp.say([("h1", -3, 61.0), ("h2", -3, None)], agent="shop")
    page.goto(rig.url)
    page.locator("#devices").get_by_role("link", name="shop").click()
    expect(page.locator("#cards .figure")).to_have_text([re.compile("^-19.*°C"), re.compile("^61"), "–"])

    page.get_by_role("button", name="Settings").click()
    own = page.get_by_role("group", name="This sensor")
    for field, text in {"Label": MARKUP, "Location": MARKUP, "Alarm above": "-15", "Name": "a b"}.items():
        own.get_by_label(field).fill(text)
    page.locator("#fleet-settings").get_by_label("Alarm below").fill("-30")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#settings-refusal")).to_contain_text("a name is 1 to 64")
    own.get_by_label("Name").fill("freezer")
    page.get_by_role("button", name="Save").click()
    expect(page).to_have_url(re.compile(f"/{cold.name}/freezer$"))
    expect(page.locator("#sensor-name")).to_have_text(f"{MARKUP} · {MARKUP}")
    eventually(lambda: traces(page, "sensor-chart")[3:] == [[-15, -15], [-30, -30]])

    cold.say([("t1", -1, -9.0)], agent="shop")
    expect(page.locator("#device-alarms tr", has_text=MARKUP)).to_contain_text("Above -15 °C-9 °C")
    page.set_viewport_size({"width": 360, "height": 740})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.get_by_role("link", name="Overview").click()
    expect(page.locator("#problems a", has_text=MARKUP)).to_contain_text(re.compile("Above -15 °C.*now -9"))
    expect(page.locator("#problems a", has_text=f"h2 · {damp.name}")).to_contain_text("Cannot be read")
    expect(page.locator("main img")).to_have_count(0)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    for fleet in (cold, damp):
        rig.http.delete(fleet.path)


def test_a_long_chart_keeps_its_peaks_and_gaps_and_any_dates_can_be_reported(rig, page):
    fleet = ScriptedFleet(rig, "year")
    values = [1.0] * 4000
    values[1001], values[1502], values[2000:2100] = 50.0, -7.0, [None] * 100
    fleet.say([("meter", -1, values)])
    page.goto(f"{rig.url}/#year")
    page.get_by_role("button", name="365 d").click()
    expect(page.get_by_text("lowest to highest").first).to_be_visible()
    extremes, means, _ = eventually(lambda: 50 in (found := traces(page, "sensor-chart"))[0] and found)
    assert set(extremes) == {None, -7, 1, 50}
    assert None in means[means.index(1) : -2]

    peak = datetime.fromisoformat(fleet.origin) - timedelta(hours=4000 - 1001)
    page.get_by_role("button", name="Dates").click()
    for field, hours in (("From", -30), ("Until", 30)):
        page.get_by_label(field, exact=True).fill(f"{peak + timedelta(hours=hours):%Y-%m-%dT%H:%M}")
    eventually(lambda: traces(page, "sensor-chart")[2] == values[1001 - 30 : 1001 + 31])
    with page.expect_download() as download:
        page.locator("#sensor-report").click()
    days = list(csv.DictReader(download.value.path().read_text().splitlines()))
    assert len(days) in (3, 4)
    assert [day["start"][:10] for day in days if float(day["max"]) == 50] == [f"{peak:%Y-%m-%d}"]


def test_a_sums_fleet_shows_its_signal_and_windows(rig, page):
    rig.fleet("probes", mode="sums", period_s=0.2, window=2)
    rig.agent_thread("probes", "probes", {f"p{i}": {"kind": "synthetic", "sensor_seed": i} for i in range(6)})
    eventually(lambda: rig.get("/probes/signal")["points"])
    page.goto(f"{rig.url}/#probes")
    expect(page.locator("#windows")).to_contain_text(re.compile(r"6 of 6(not )?trusted"))
    band, line = traces(page, "signal-chart")
    assert max(filter(None, band)) > max(filter(None, line))
    assert 6 in traces(page, "windows-chart")[0]
    rig.http.delete("/v1/fleets/probes")


def test_ten_thousand_sensors_on_a_phone(rig, page):
    fleet = ScriptedFleet(rig, "city")
    fleet.say([(f"lamp-{i:05}", -1, None if i == 7777 else float(i)) for i in range(10_000)])
    page.set_viewport_size({"width": 360, "height": 740})
    page.emulate_media(color_scheme="dark")
    page.goto(f"{rig.url}/#city")
    names = page.locator("#sensors a")
    expect(page.locator("#reporting")).to_have_text("9,999 of 10,000")
    expect(names).to_have_count(50)
    page.get_by_role("button", name="Next").click()
    expect(names.first).to_have_text("lamp-00050")
    page.get_by_label("State").select_option("fault")
    expect(names).to_have_text(["lamp-07777"])
    page.get_by_label("State").select_option("")
    page.get_by_label("Find a sensor").fill("9999")
    expect(names).to_have_text(["lamp-09999"])
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    rig.http.delete(fleet.path)


def test_a_newcomer_signs_in_and_follows_the_empty_page(page, tmp_path):
    def sign_in(token):
        page.get_by_label("Token").fill(token)
        page.get_by_role("button", name="Sign in").click()

    with Rig(tmp_path, secrets=TOKENS) as rig:
        page.goto(rig.url)
        sign_in("wrong")
        expect(page.locator("#toast")).to_have_text("That token is not valid.")
        sign_in(TOKENS["HUSHWIRE_READ_TOKEN"])
        expect(page.get_by_role("heading", name="Connect your first sensor")).to_be_visible()
        assert page.evaluate("document.cookie") == ""

        url, body = re.search(
            r"PUT (\S+).*-d '(.*)'", page.inner_text("#welcome-command"), re.DOTALL
        ).groups()
        rig.http.put(url, content=body, headers={"Authorization": f"Bearer {TOKENS['HUSHWIRE_API_TOKEN']}"})
        config = tomllib.loads(page.inner_text("#welcome-config"))
        agent = rig.agent_thread(config["fleet"], "pi", config["sensors"])
        expect(page.locator("#verdict")).to_have_text("Nothing is wrong")
        agent.stop()
        expect(page.locator("#problems")).to_contain_text(re.compile("Offlinepilast heard"))
        page.get_by_role("link", name=config["fleet"], exact=True).click()
        expect(page.locator("#reporting-note")).to_have_text("1 offline")
        expect(page.get_by_role("button", name="Apply")).to_be_disabled()
        expect(page.get_by_role("button", name="Settings")).to_be_disabled()

        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_label("Token")).to_be_visible()
        rig.service.stop()
        expect(page.get_by_role("alert")).to_contain_text("does not answer")
        expect(page.locator("#verdict")).to_have_text("Not known just now")


def test_the_docs_work_offline(rig, page):
    page.goto(f"{rig.url}/docs")
    expect(page.locator(".opblock", has_text="/v1/solve")).to_be_visible()


def test_a_page_on_another_port_can_neither_read_nor_change(rig, page, tmp_path):
    ScriptedFleet(rig, "private").say([("a", -1, 1.0)])
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as other:
        threading.Thread(target=other.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{other.server_port}/")
        other.shutdown()
    attempt = "([url, options]) => fetch(url, options).then(answer => answer.text(), () => '')"
    rounds = f"{rig.url}/v1/fleets/private/rounds"
    before = rig.get("/private/rounds")
    assert page.evaluate(attempt, [rounds, {}]) == ""
    page.evaluate(attempt, [f"{rounds}?length_slots=7", {"method": "POST", "mode": "no-cors"}])
    assert rig.get("/private/rounds") == before
