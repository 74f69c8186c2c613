"""Routes that show each device whole: its sensors across fleets, and what its link has cost."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Annotated, Literal, get_args

from fastapi import APIRouter, HTTPException, Path, Query
from pydantic import BaseModel, Field

from hushwire.config import Name
from hushwire.protocol.control import Plan
from hushwire_fusion.api.backend import Backend, TheBackend
from hushwire_fusion.query.latest import Estimate, mentions
from hushwire_fusion.query.times import Time, iso_time
from hushwire_fusion.records import FleetRecord
from hushwire_fusion.store.agents import Presence
from hushwire_fusion.usage import Usage

router = APIRouter(prefix="/v1/agents", tags=["agents"])

State = Literal["online", "silent", "offline"]
Problem = Literal["alarm", "offline", "silent", "fault", "stale", "data_plan", "twin"]
MostSensors = Annotated[
    int, Query(ge=0, le=10_000, description="Estimates for each agent. If it has more, those in trouble.")
]


class SensorEstimate(Estimate):
    fleet: str
    unit: str


class SumsMembers(BaseModel):
    """Sensors in a sums fleet, which have no estimates of their own."""

    fleet: str
    sensors: int
    online: int


class LinkUsage(BaseModel):
    """Both directions over the last `span_s`, as the agent has counted them, with TCP/IP, TLS and pings."""

    span_s: int = Field(description="The plan's, or else a day.", examples=[2_678_400])
    bytes: int = Field(examples=[1_240_000])
    messages: int = Field(examples=[5200])
    plan: Plan | None
    share: float | None = Field(description="Of the plan.", examples=[0.62])
    counted: Time = Field(description="When the last count came. Later traffic is not included.")


class Agent(BaseModel):
    name: str = Field(examples=["shed"])
    state: State = Field(description="`silent` if it has not said goodbye, but all its estimates are stale.")
    problems: list[Problem] = Field(
        description="`data_plan` means that its plan has widened a bound, and `twin` that a second agent has "
        "used its name within the last day."
    )
    last_heard: Time | None = Field(description="Its latest reading or hello.")
    sensor_count: int
    sensors: list[SensorEstimate] = Field(description="By fleet and name.")
    sums: list[SumsMembers]
    usage: LinkUsage | None = Field(
        description="Null for a device that does not count, as with plain numbers."
    )


class Agents(BaseModel):
    agents: list[Agent]
    next: str | None = Field(description="The `after` of the next page; null on the last.", examples=[None])
    total: int = Field(description="All agents, whatever the query.")
    problems: dict[Problem, int] = Field(description="How many of them have each problem.")


@dataclass
class _Device:
    estimates: list[tuple[FleetRecord, Estimate]] = field(default_factory=list)
    sums: list[tuple[FleetRecord, Presence]] = field(default_factory=list)
    has_twin: bool = False

    @property
    def state(self) -> State:
        states = {_state(estimate) for _, estimate in self.estimates} - {"offline"}
        if states == {"stale"}:
            return "silent"
        return "online" if states or any(members.online for _, members in self.sums) else "offline"

    @property
    def problems(self) -> list[Problem]:
        state = self.state
        found = {problem for _, estimate in self.estimates for problem in _problems(estimate)}
        found = found if state == "online" else found - {"stale"} | {state}
        found |= {"twin"} if self.has_twin else set()
        return [problem for problem in get_args(Problem) if problem in found]


@router.get("")
def list_agents(
    backend: TheBackend,
    after: Annotated[Name | None, Query(description="Only names that sort after this one.")] = None,
    search: Annotated[str, Query(max_length=64, description="Part of a name, label or location.")] = "",
    troubled: Annotated[bool, Query(description="Only those with a problem.")] = False,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    sensors: MostSensors = 100,
) -> Agents:
    """Every agent that has a sensor, by name."""
    devices, search = _devices(backend, backend.catalogue.fleets()), search.lower()
    problems = {name: device.problems for name, device in devices.items()}
    names = [
        name
        for name in sorted(devices)
        if name > (after or "")
        and (problems[name] or not troubled)
        and (search in name.lower() or any(mentions(own, search) for _, own in devices[name].estimates))
    ]
    usage, now = backend.reader.agents.usage(names[:limit]), backend.clock()
    return Agents(
        agents=[_agent(name, devices[name], usage.get(name, []), sensors, now) for name in names[:limit]],
        next=names[limit - 1] if len(names) > limit else None,
        total=len(devices),
        problems=dict.fromkeys(get_args(Problem), 0) | Counter(p for own in problems.values() for p in own),
    )


@router.get("/{agent}")
def get_agent(
    agent: Annotated[Name, Path(examples=["shed"])], backend: TheBackend, sensors: MostSensors = 10_000
) -> Agent:
    """One agent."""
    its_fleets = backend.reader.agents.fleets_of(agent)
    devices = _devices(backend, [fleet for fleet in backend.catalogue.fleets() if fleet.id in its_fleets])
    if agent not in devices:
        raise HTTPException(404, f"there is no agent named {agent!r} with a sensor")
    usage = backend.reader.agents.usage([agent]).get(agent, [])
    return _agent(agent, devices[agent], usage, sensors, backend.clock())


def _devices(backend: Backend, fleets: list[FleetRecord]) -> dict[str, _Device]:
    devices: defaultdict[str, _Device] = defaultdict(_Device)
    summing = {fleet.id: fleet for fleet in fleets if fleet.schedule.settings.mode == "sums"}
    for fleet in fleets:
        for estimate in () if fleet.id in summing else backend.snapshots.take(fleet):
            devices[estimate["agent"] or ""].estimates.append((fleet, estimate))
    for members in backend.reader.agents.presence(summing.keys()):
        devices[members.agent].sums.append((summing[members.fleet], members))
    for agent in backend.reader.agents.twins(backend.clock()).keys() & devices.keys():
        devices[agent].has_twin = True
    return devices


def _state(estimate: Estimate) -> str:
    """A sensor that waits for its first reading is no problem, until its device's silence is an alarm."""
    is_new = estimate["state"] == "stale" and estimate["age_s"] is None and not estimate["alarm"]
    return "new" if is_new else estimate["state"]


def _problems(estimate: Estimate) -> list[str]:
    found = [state] if (state := _state(estimate)) in ("fault", "stale") else []
    if estimate["alarm"] in ("above", "below"):
        found.append("alarm")
    if estimate["limited_by"] == "data_plan":
        found.append("data_plan")
    return found


def _agent(name: str, device: _Device, usage: list[Usage], most_sensors: int, now: float) -> Agent:
    heard_s = [now - e["age_s"] for _, e in device.estimates if e["age_s"] is not None]
    heard_s += (own.counted_s for own in usage)
    shown = sorted(device.estimates, key=lambda pair: not _problems(pair[1]))[:most_sensors]
    shown.sort(key=lambda pair: (pair[0].name, pair[1]["sensor"]))
    return Agent(
        name=name,
        state=device.state,
        problems=device.problems,
        last_heard=iso_time(max(heard_s), 1e-3) if heard_s else None,
        sensor_count=len(device.estimates) + sum(members.sensors for _, members in device.sums),
        sensors=[{**e, "fleet": fleet.name, "unit": fleet.schedule.settings.unit} for fleet, e in shown],
        sums=[SumsMembers(fleet=f.name, sensors=own.sensors, online=own.online) for f, own in device.sums],
        usage=_link_usage(usage, now) if usage else None,
    )


def _link_usage(usage: list[Usage], now: float) -> LinkUsage:
    """Agents of one name share a link, so their counts add up, under the plan that was reported last."""
    leading = max(usage, key=lambda own: (own.plan is not None, own.counted_s))
    spent = [own.spent_since(now - leading.span_s) for own in usage]
    wire_bytes, messages = map(sum, zip(*spent, strict=True))
    plan = leading.plan
    return LinkUsage(
        span_s=leading.span_s,
        bytes=wire_bytes,
        messages=messages,
        plan=plan,
        share=round((wire_bytes if plan.unit == "bytes" else messages) / plan.amount, 4) if plan else None,
        counted=iso_time(max(own.counted_s for own in usage), 1e-3),
    )
