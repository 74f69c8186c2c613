"""Prometheus metrics. Those of fleets are read from the store at each scrape, so none outlives its cause."""

import time
from collections import defaultdict
from collections.abc import Iterator
from typing import get_args

import prometheus_client as prometheus
from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from sqlalchemy.exc import SQLAlchemyError
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hushwire_fusion.api.backend import Backend
from hushwire_fusion.api.fleets import described
from hushwire_fusion.query.latest import count_states
from hushwire_fusion.records import AlarmKind, FleetRecord

router = APIRouter(tags=["service"])

_GAUGES = {
    "ingesting": ("1 while this instance has its broker and its database.", []),
    "sensors": ("Sensors that have joined and are not retired.", ["fleet"]),
    "sensors_online": ("Sensors whose agent is connected.", ["fleet"]),
    "estimates": ("Estimates in each state.", ["fleet", "state"]),
    "budget_ratio": ("The share of readings that an events fleet may send.", ["fleet"]),
    "threshold": ("The latest agreed threshold, in the fleet's unit.", ["fleet"]),
    "backlog_windows": ("Windows of sums that wait to be solved.", ["fleet"]),
    "sensor_info": ("Always 1.", ["fleet", "sensor", "agent", "label", "location"]),
    "alarms_open": ("Open alarms. A silent device counts in its first fleet.", ["fleet", "kind"]),
    "alarm": ("1 while a sensor has an open alarm.", ["fleet", "sensor", "kind"]),
    "estimate_value": ("A sensor's value, while it is measured or inferred.", ["fleet", "sensor"]),
    "estimate_bound": ("The reading is within this distance of the value.", ["fleet", "sensor"]),
    "estimate_trusted": ("1 if the shape of a sums fleet's latest window was solved.", ["fleet", "sensor"]),
    "estimate_age_seconds": ("Since the sensor's last message.", ["fleet", "sensor"]),
    "output_up": ("0 while the destination fails.", ["output"]),
    "output_behind_seconds": ("Since the destination last had all that it was owed.", ["output"]),
}
_COUNTERS = {
    "messages": ("Messages of any kind from sensors.", ["fleet"]),
    "readings": ("Readings that those messages stand for.", ["fleet"]),
    "payload_bytes": ("The size of their payloads.", ["fleet"]),
    "dropped": ("Packets that were dropped.", ["fleet", "cause"]),
    "output_sent": ("Readings or alarms that the destination took.", ["output"]),
    "output_rejected": ("Those that it refused, which are not sent again.", ["output"]),
}

_Sample = tuple[str, list[str], float | None]


class FleetCollector(Collector):
    """A fleet with more than `most_sensors` has no series for each sensor."""

    def __init__(self, backend: Backend, most_sensors: int) -> None:
        self._backend, self._most_sensors = backend, most_sensors

    def collect(self) -> Iterator[Metric]:
        samples: defaultdict[str, list[tuple[list[str], float]]] = defaultdict(list)
        is_ingesting = not self._backend.owner.problem
        try:
            for record in self._backend.catalogue.fleets():
                for name, labels, value in self._samples(record):
                    if value is not None:
                        samples[name].append(([record.name, *labels], value))
        except SQLAlchemyError:  # a scrape that failed would hide the very metric that says so
            samples.clear()
            is_ingesting = False
        samples["ingesting"].append(([], float(is_ingesting)))
        for output in self._backend.deliveries:
            samples["output_up"].append(([output.name], float(not output.problem)))
            samples["output_behind_seconds"].append(([output.name], output.behind_s))
            samples["output_sent"].append(([output.name], output.sent))
            samples["output_rejected"].append(([output.name], output.rejected))
        for kind, table in ((GaugeMetricFamily, _GAUGES), (CounterMetricFamily, _COUNTERS)):
            for name, (meaning, label_names) in table.items():
                family = kind(f"hushwire_{name}", meaning, labels=label_names)
                for labels, value in samples[name]:
                    family.add_metric(labels, value)
                yield family

    def _samples(self, record: FleetRecord) -> Iterator[_Sample]:
        fleet, found = described(self._backend, record), self._backend.snapshots.take(record)
        yield "sensors", [], fleet.sensors
        yield "sensors_online", [], fleet.online
        if fleet.mode == "events":
            yield "budget_ratio", [], fleet.settings.budget
            yield "threshold", [], fleet.threshold
        else:
            yield "backlog_windows", [], fleet.backlog
        for name, count in fleet.counters.items():
            yield (name, [], count) if name in _COUNTERS else ("dropped", [name], count)
        open_alarms = self._backend.reader.alarms.count_open(record.id)
        for kind in get_args(AlarmKind):
            yield "alarms_open", [kind], open_alarms.get(kind, 0)
        for state, count in count_states(found).items():
            yield "estimates", [state], count
        if len(found) <= self._most_sensors:
            for estimate in found:
                captions = estimate["agent"], estimate["label"], estimate["location"]
                yield "sensor_info", [estimate["sensor"], *(text or "" for text in captions)], 1
                if estimate["alarm"]:
                    yield "alarm", [estimate["sensor"], estimate["alarm"]], 1
                yield "estimate_value", [estimate["sensor"]], estimate["value"]
                yield "estimate_bound", [estimate["sensor"]], estimate["bound"]
                yield "estimate_trusted", [estimate["sensor"]], estimate.get("trusted")
                yield "estimate_age_seconds", [estimate["sensor"]], estimate["age_s"]


def new_registry(backend: Backend, most_sensors: int) -> prometheus.CollectorRegistry:
    registry = prometheus.CollectorRegistry()
    prometheus.ProcessCollector(registry=registry)
    registry.register(FleetCollector(backend, most_sensors))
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
def get_metrics(request: Request) -> Response:
    """The service and every estimate, in Prometheus's text format."""
    text = prometheus.generate_latest(request.app.state.registry)
    return PlainTextResponse(text, media_type="text/plain; version=0.0.4")
