"""Prometheus metrics. Those of fleets are read from the store at each scrape, so none outlives its cause."""

import time
from collections.abc import Iterator
from itertools import chain
from operator import itemgetter
from typing import get_args

import prometheus_client as prometheus
from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from sqlalchemy.exc import SQLAlchemyError
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hushwire_fusion.api.backend import Backend, TheBackend
from hushwire_fusion.api.fleets import descriptions
from hushwire_fusion.api.models import Fleet
from hushwire_fusion.query.latest import Estimate, count_states
from hushwire_fusion.records import AlarmKind, FleetRecord

router = APIRouter(tags=["service"])

_GAUGES = {
    "ingesting": "1 while this instance has its broker and its database.",
    "sensors": "Sensors that have joined and are not retired.",
    "sensors_online": "Sensors whose agent is connected.",
    "estimates": "Estimates in each state.",
    "budget_ratio": "The share of readings that an events fleet may send.",
    "threshold": "The latest agreed threshold, in the fleet's unit.",
    "backlog_windows": "Windows of sums that wait to be solved.",
    "sensor_info": "Always 1.",
    "alarms_open": "Open alarms. A silent device counts in its first fleet.",
    "alarm": "1 while a sensor has an open alarm.",
    "estimate_value": "A sensor's value, while it is measured or inferred.",
    "estimate_bound": "The reading is within this distance of the value.",
    "estimate_trusted": "1 if the shape of a sums fleet's latest window was solved.",
    "estimate_age_seconds": "Since the sensor's last message.",
    "output_up": "0 while the destination fails.",
    "output_behind_seconds": "Since the destination last had all that it was owed.",
}
_COUNTERS = {
    "messages_total": "Messages of any kind from sensors.",
    "readings_total": "Readings that those messages stand for.",
    "payload_bytes_total": "The size of their payloads.",
    "dropped_total": "Packets that were dropped.",
    "output_sent_total": "Readings or alarms that the destination took.",
    "output_rejected_total": "Those that it refused, which are not sent again.",
}
_CAPTIONS = itemgetter("sensor", "agent", "label", "location")

_Sample = tuple[str, str, float | None]
"""A metric's name, its labels as text, and its value if it has one."""


def service_text(backend: Backend, most_sensors: int) -> str:
    """Written here, since the library takes five times as long over a large fleet's series.

    A fleet with more than `most_sensors` has no series for each sensor.
    """
    samples: list[_Sample] = []
    try:
        records = backend.catalogue.fleets()
        for record, fleet in zip(records, descriptions(backend, records), strict=True):
            samples += _fleet_samples(backend, record, fleet, most_sensors)
        samples.append(("ingesting", "", not backend.owner.problem))
    except SQLAlchemyError:  # a scrape that failed would hide the very metric that says so
        samples = [("ingesting", "", False)]
    for output in backend.deliveries:
        labels = _labels(output=output.name)
        samples.append(("output_up", labels, not output.problem))
        samples.append(("output_behind_seconds", labels, output.behind_s))
        samples.append(("output_sent_total", labels, output.sent))
        samples.append(("output_rejected_total", labels, output.rejected))
    lines = {
        name: [f"# HELP hushwire_{name} {meaning}\n# TYPE hushwire_{name} {kind}\n"]
        for kind, table in (("gauge", _GAUGES), ("counter", _COUNTERS))
        for name, meaning in table.items()
    }
    for name, labels, value in samples:
        if value is not None:
            lines[name].append(f"hushwire_{name}{labels} {float(value)!r}\n")
    return "".join(chain.from_iterable(lines.values()))


def _fleet_samples(
    backend: Backend, record: FleetRecord, fleet: Fleet, most_sensors: int
) -> Iterator[_Sample]:
    found = backend.snapshots.take(record)
    labels = _labels(fleet=fleet.name)
    yield "sensors", labels, fleet.sensors
    yield "sensors_online", labels, fleet.online
    if fleet.mode == "events":
        yield "budget_ratio", labels, fleet.settings.budget
        yield "threshold", labels, fleet.threshold
    else:
        yield "backlog_windows", labels, fleet.backlog
    for name, count in fleet.counters.items():
        if f"{name}_total" in _COUNTERS:
            yield f"{name}_total", labels, count
        else:
            yield "dropped_total", _labels(cause=name, fleet=fleet.name), count
    open_alarms = backend.reader.alarms.count_open(record.id)
    for kind in get_args(AlarmKind):
        yield "alarms_open", _labels(fleet=fleet.name, kind=kind), open_alarms.get(kind, 0)
    for state, count in count_states(found).items():
        yield "estimates", _labels(fleet=fleet.name, state=state), count
    for estimate in found if len(found) <= most_sensors else ():
        yield from _sensor_samples(fleet.name, estimate)


def _sensor_samples(fleet: str, estimate: Estimate) -> Iterator[_Sample]:
    sensor, agent, label, location = _CAPTIONS(estimate)
    yield "sensor_info", _labels(agent=agent, fleet=fleet, label=label, location=location, sensor=sensor), 1
    if estimate["alarm"]:
        yield "alarm", _labels(fleet=fleet, kind=estimate["alarm"], sensor=sensor), 1
    labels = _labels(fleet=fleet, sensor=sensor)
    yield "estimate_value", labels, estimate["value"]
    yield "estimate_bound", labels, estimate["bound"]
    yield "estimate_trusted", labels, estimate.get("trusted")
    yield "estimate_age_seconds", labels, estimate["age_s"]


def _labels(**texts: str | None) -> str:
    return "{" + ",".join([f'{key}="{_escaped(text) if text else ""}"' for key, text in texts.items()]) + "}"


def _escaped(text: str) -> str:
    return text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")


def new_registry() -> prometheus.CollectorRegistry:
    """For the process's own metrics, and the `Stopwatch`."""
    registry = prometheus.CollectorRegistry()
    prometheus.ProcessCollector(registry=registry)
    return registry


class Stopwatch:
    """Times each request up to the start of its answer. Labels name routes, so callers cannot add any."""

    def __init__(self, app: ASGIApp, registry: prometheus.CollectorRegistry) -> None:
        self._app = app
        self._seconds = prometheus.Histogram(
            "hushwire_http_request_seconds",
            "Time to the start of an answer.",
            ["route", "status"],
            buckets=(0.005, 0.025, 0.1, 0.5, 2.5, 10),
            registry=registry,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = time.perf_counter()

        async def timed(message: Message) -> None:
            if message["type"] == "http.response.start":
                route = getattr(scope.get("route"), "name", None) or "other"
                self._seconds.labels(route, message["status"]).observe(time.perf_counter() - started)
            await send(message)

        await self._app(scope, receive, timed)


@router.get("/metrics", response_class=PlainTextResponse)
def get_metrics(request: Request, backend: TheBackend) -> Response:
    """The service and every estimate, in Prometheus's text format."""
    state = request.app.state
    text = service_text(backend, state.metric_sensors) + prometheus.generate_latest(state.registry).decode()
    return PlainTextResponse(text, media_type="text/plain; version=0.0.4")
