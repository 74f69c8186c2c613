"""The core of a fleet in events mode: keeps its sensors' runs, and holds threshold rounds."""

import math

from hushwire.protocol import decimals, plain, runs, topics
from hushwire.protocol.forecast import Forecast, Limit
from hushwire.protocol.frames import Part
from hushwire.protocol.rounds import Decision, Summary
from hushwire.settings import FleetSettings
from hushwire_fusion import wire1
from hushwire_fusion.events.coverage import Coverage
from hushwire_fusion.events.rounds import Rounds
from hushwire_fusion.fleets.base import MOST_SENSORS, Fleet, Sent
from hushwire_fusion.records import Command, EventRow, FleetRecord, Member, Saved
from hushwire_fusion.series import RunRow, slot_us


class EventsFleet(Fleet):
    agents_resend = True

    def __init__(self, record: FleetRecord, saved: Saved, most_sensors: int = MOST_SENSORS) -> None:
        super().__init__(record, saved, most_sensors)
        self.rounds = Rounds(self.schedule.settings, saved.state)
        self._first_era = record.era(0)
        self._coverage, self._doubted_coverage = Coverage(saved.latest), Coverage({})
        self._budgeted: set[int] = set()
        """The sensors whose frames the budget has paid for."""
        self._new_readings, self._caused_messages, self._faults = 0, 0.0, 0.0
        self._plain_us = 0

    @property
    def decision(self) -> Decision:
        return self.rounds.decision

    def take_news(self) -> Decision | None:
        return self.rounds.take_news()

    def announce(self, owner: int, now: float) -> None:
        self._publish_bulletin(b"")  # release 0.1 retained one for each events fleet
        super().announce(owner, now)

    def configure(self, settings: FleetSettings, now: float) -> None:
        super().configure(settings, now)
        self.rounds.configure(settings, self._slot_at(now))

    def obey(self, command: Command, now: float) -> None:
        super().obey(command, now)
        if command.kind == "open_round":
            self.rounds.open(self._slot_at(now), command.argument)
            self.tick(now)

    def tick(self, now: float) -> None:
        super().tick(now)
        if self._new_readings or self._caused_messages:
            self.counters["readings"] += self._new_readings
            self.rounds.budget.book(
                len(self._budgeted), self._new_readings, self._caused_messages, self._faults
            )
            self._new_readings, self._caused_messages, self._faults = 0, 0.0, 0.0
        if rounds := self.rounds.tick(self._slot_at(now), self.roster.paced):
            self._changes.rounds += rounds
            self._changes.state = self.rounds.state()

    def flush(self) -> None:
        self._changes.state = self.rounds.state()

    def sender(self, agent: str, sensor: str, *, present: bool) -> Member:
        member = self.roster.present.get(sensor)
        if member is None or member.agent != agent:
            member = self.roster.admit(agent, sensor, present=present)
        self._unheard.discard(agent)
        return member

    def take_part(
        self, member: Member, period_s: float, slot: int, sent: Sent, part: Part, share: float
    ) -> bool:
        if (run := part.run) is None:
            self._take_old_event(member, period_s, slot, part.payload)
            return False
        if (new := self._keep(member, period_s, slot, sent, part.payload, run)) is None:
            return False
        self._new_readings += new
        if part.cause:
            self._caused_messages += share
            self._faults += share * run.ends_in_gap
        self._budgeted.add(member.number)
        return True

    def take_summary(self, sensor: str, summary: Summary) -> None:
        self.rounds.answer(sensor, summary)

    def take_plain(self, uplink: topics.PlainTopic, payload: bytes, now: float) -> None:
        """It is left out of the budget, since no threshold of the fleet's could have saved it."""
        value, deadband = plain.decode_plain(payload)
        member, settings = self.sender(uplink.agent, uplink.sensor, present=True), self.schedule.settings
        self.roster.paced.discard(member.name)
        (run,) = runs.runs_of([value], settings.resolution)
        if deadband is not None and (deadband := deadband + run.rounding):
            deadband = decimals.rounded_up(deadband) if deadband < decimals.LARGEST_BOUND / 2 else None
        run = run._replace(forecast=Forecast(deadband, Limit.DEADBAND))
        # Numbers that are read from the broker together have one time, and the last of a slot must win.
        self._plain_us = max(round(now * 1e6), self._plain_us + 1)
        slot = math.floor(now / settings.period_s)
        new = self._keep(
            member, settings.period_s, slot, Sent(self._plain_us, self.clock), runs.encode_run(run), run
        )
        self.counters["readings"] += new or 0

    def _keep(
        self, member: Member, period_s: float, slot: int, sent: Sent, payload: bytes, run: runs.Run
    ) -> int | None:
        """Returns how many readings are new, or None if the run has no new slot."""
        last_us = slot_us(slot, period_s) - (not run.slots)
        first_us = slot_us(slot - run.slots + 1, period_s) if run.slots else last_us
        # One frame may hold a guess and the truth for the same slot.
        sent_us = sent.time_us + (not run.unplaced)
        self._changes.runs.append(
            RunRow(member.number, last_us, sent_us, first_us, period_s, payload, sent.clock)
        )
        coverage = self._doubted_coverage if sent.clock in self.doubted else self._coverage
        return coverage.add((member.number, period_s), slot, run) if run.slots else None

    def _take_old_event(self, member: Member, period_s: float, slot: int, payload: bytes) -> None:
        era = self._first_era
        slot = round((slot * period_s - era.origin_s) / era.period_s)
        payload = payload if period_s == era.period_s else wire1.without_span(payload)
        self._changes.events.append(
            EventRow(member.number, slot, wire1.decode_event(payload, slot).serial, payload)
        )

    def _slot_at(self, now: float) -> int:
        return math.floor(self.schedule.position(now))
