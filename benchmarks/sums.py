"""Sums mode: accuracy beside labelled packets, real fleets, bytes on the wire, and 10,000 sensors live."""

import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from benchmarks.measure import cpu_s, table
from hushwire.protocol import costs, topics
from hushwire.protocol.control import Announcement, Group, Notice, Presence
from hushwire.protocol.frames import Message
from hushwire.protocol.sums import SUM_BYTES, encode_sum
from hushwire.settings import FleetSettings
from hushwire.tables import read_recording
from hushwire_fusion.aiem import Solver
from hushwire_fusion.weights import design
from hushwire_testbed.playback import play_sums
from tests.support.rig import Rig, eventually

WINDOW = 4
RUNS = 300
LIVE_SENSORS = 10_000
LIVE_WINDOWS = 20


def main(data: Path | None) -> None:
    table(
        f"Header-free sums beside least squares on Gaussian weights with every sender known ({RUNS} runs)",
        ["m", "n", "SNR", "lost", "median error, %", "labelled, %", "ratio", "runs over 10%, %", "ms"],
        (
            accuracy(*case)
            for case in [(240, 4, 30, 0.1), (2000, 4, 30, 0.3), (2000, 4, 20, 0), (2000, 8, 30, 0.1)]
        ),
    )
    if data:
        fleets = {
            name: (values, play_sums(values, FleetSettings(mode="sums"))) for name, values in real(data)
        }
        table(
            "Real signals, against the fleet's mean",
            [
                "fleet",
                "sensors",
                "RMSE",
                "plain averages",
                "ratio",
                "within 3 stderr, %",
                "RMS stderr / RMSE",
            ],
            (honesty(name, *played) for name, played in fleets.items()),
        )
        table(
            "MQTT bytes for each sensor and window of four slots, framing included",
            ["fleet", "scheme", "bytes up", "bytes down", "RMSE"],
            (row for name in ("intel-temp", "vibration") for row in wire(name, *fleets[name])),
        )
    table(
        f"{LIVE_SENSORS:,} sensors over MQTT, a window a second for {LIVE_WINDOWS} s",
        ["packets kept, %", "trusted, %", "RMSE", "largest backlog", "cores solving", "cores ingesting"],
        [live()],
    )


def rms(values):
    return float(np.sqrt(np.nanmean(np.square(values))))


def accuracy(m, n, snr_db, lost):
    rng = np.random.default_rng([m, n, snr_db])
    A = design(m, n)
    solver, errors, solving_s = Solver(A), [], 0.0
    for _ in range(RUNS):
        x = rng.standard_normal(n)
        readings = x + rms(x) * 10 ** (-snr_db / 20) * rng.standard_normal((m, n))
        arrived = rng.random(m) >= lost
        gaussian = rng.standard_normal((m, n))
        labelled = np.linalg.lstsq(gaussian[arrived], (gaussian * readings).sum(axis=1)[arrived])[0]
        y = rng.permutation((A * readings).sum(axis=1)[arrived].astype(np.float32))
        started = time.perf_counter()
        ours = solver.solve(y).x
        solving_s += time.perf_counter() - started
        errors.append([100 * rms(answer - x) / rms(x) for answer in (ours, labelled)])
    median, baseline = np.median(errors, axis=0)
    failed = 100 * np.mean(np.array(errors)[:, 0] > 10)
    return (
        m,
        n,
        f"{snr_db} dB",
        f"{lost:.0%}",
        median,
        baseline,
        median / baseline,
        failed,
        1e3 * solving_s / RUNS,
    )


def real(data):
    """Each recorded fleet of nine or more sensors; then a vibration channel behind 240 offsets, at 30 dB."""
    for path in sorted((data / "fleets").glob("*.csv")):
        values = read_recording(path).values
        if values.shape[1] >= 9:
            yield path.stem, values[: len(values) // WINDOW * WINDOW]
    signal = read_recording(data / "fleets" / "ims-vibration-4ch.csv").values[:4000, :1]
    rng = np.random.default_rng(0)
    errors = rng.standard_normal(240) + 10**-1.5 * rng.standard_normal((len(signal), 240))
    yield "vibration", 20 + signal + signal.std() * errors


def mean(values, axis):
    """The mean of the readings that exist, and NaN where none does."""
    return np.ma.masked_invalid(values).mean(axis).filled(np.nan)


def plain_averages(values):
    return mean(mean(values.reshape(-1, WINDOW, values.shape[1]), 1), 1).repeat(WINDOW)


def honesty(name, values, run):
    truth = mean(values, 1)
    errors, plain = run.value - truth, rms(plain_averages(values) - truth)
    within = 100 * np.mean((np.abs(errors) <= 3 * run.stderr)[np.isfinite(truth)])
    return (
        name,
        values.shape[1],
        rms(errors),
        plain,
        rms(errors) / plain,
        within,
        rms(run.stderr) / rms(errors),
    )


def wire(name, values, run):
    """Sums are counted as played, enrolment included. The peers pay only for their readings' packets."""
    slots, sensors = values.shape
    truth, packets = mean(values, 1), sensors * slots // WINDOW
    shared = topics.sums("f", slots // WINDOW)
    own = f"{shared}/{sensors - 1}"
    their_turn = np.arange(slots)[:, None] % WINDOW == np.arange(sensors) % WINDOW
    turns = mean(np.where(their_turn, values, np.nan), 1)
    peers = {
        "plain averages": (costs.wire_bytes(shared, SUM_BYTES), plain_averages(values)),
        "taking turns, the topic naming the slot": (
            costs.wire_bytes(topics.sums("f", slots), SUM_BYTES),
            turns,
        ),
        "a labelled packet a window, with all four readings": (
            costs.wire_bytes(own, WINDOW * SUM_BYTES),
            truth,
        ),
        "a labelled packet a reading": (WINDOW * costs.wire_bytes(own, SUM_BYTES), truth),
    }
    yield name, "sums", run.uplink_bytes / packets, run.downlink_bytes / packets, rms(run.value - truth)
    for scheme, (payload_bytes, answer) in peers.items():
        yield name, scheme, payload_bytes, 0, rms(answer - truth)


def live():
    """One client speaks for every sensor, in a burst at the end of each window."""
    with tempfile.TemporaryDirectory() as folder, Rig(Path(folder)) as rig:
        rig.fleet("big", mode="sums", period_s=1 / WINDOW)
        link = rig.link(topics.notices("big", "gateway"), topics.announcement("big"))
        announcement = Announcement.decode(eventually(lambda: link.poll(0.1))[0].payload)
        A, position = enrol(link, announcement)
        service = psutil.Process(rig.service.process.pid)
        rng = np.random.default_rng(0)
        first = int(position() / WINDOW) + 1
        signal, backlogs = 20 + rng.standard_normal((2 * LIVE_WINDOWS, WINDOW)), []
        warm_up = 5  # windows, in which the solving process starts
        for index in range(warm_up + LIVE_WINDOWS):
            sums = (A * (signal[index] + 0.03 * rng.standard_normal(A.shape))).sum(axis=1)
            while position() < (first + index + 1) * WINDOW - 1:
                link.poll(0.01)
            link.publish(Message(topics.sums("big", first + index), encode_sum(value)) for value in sums)
            if index == warm_up - 1:
                before = shares_s(service)
            backlogs.append(rig.get("/big")["backlog"])
        ingesting, solving = (shares_s(service) - before) / LIVE_WINDOWS

        def finished():
            link.poll(0.01)
            points = rig.get("/big/signal", limit=1000)["points"]
            return points[-1]["window"] == first + index and points[-LIVE_WINDOWS * WINDOW :]

        points = eventually(finished)
    kept = sum(point["packets"] for point in points) / (len(points) * LIVE_SENSORS)
    trusted = np.mean([point["trusted"] for point in points])
    errors = [point["value"] - signal[point["window"] - first, k % WINDOW] for k, point in enumerate(points)]
    return 100 * kept, 100 * trusted, rms(errors), max(backlogs[warm_up:]), solving, ingesting


def enrol(link, announcement):
    """The sensors' rows, and the fleet's slot clock."""
    sensors = tuple(f"s{number}" for number in range(LIVE_SENSORS))
    hello = Presence(token=1, groups=(Group(fleet="big", period_s=1 / WINDOW, sensors=sensors),))
    link.publish([Message(topics.presence("big", "gateway"), hello.encode())])
    rows, asked_at = {}, time.monotonic()
    while len(rows) < LIVE_SENSORS:
        for message in eventually(lambda: link.poll(0.1)):
            notice = Notice.decode(message.payload)
            rows |= notice.fleets["big"].rows if notice.fleets else {}
            if notice.time_s is not None:
                origin_s = asked_at - announcement.position(notice.time_s) / WINDOW
    return np.array([weights for _, weights in rows.values()]), lambda: (time.monotonic() - origin_s) * WINDOW


def shares_s(service):
    """The CPU time of the service itself, and of its workers."""
    return np.array([cpu_s(service), sum(map(cpu_s, service.children(recursive=True)))])
