"""An agent behind a NAT that forgets idle connections: between the real cores, and on real sockets."""

import math
from random import Random

import pytest

from hushwire.protocol import costs
from hushwire_agent.core import keepalive
from hushwire_agent.core.agent import Setup
from hushwire_agent.core.data_plan import Allowance
from hushwire_agent.core.keepalive import Keepalive
from tests.support.pair import Pair
from tests.support.relay import Relay
from tests.support.rig import Rig, eventually

STEP_S, DAY_S = 10, 86_400
GIVING_UP_S = 120


class BehindNat(Pair):
    """A reading a minute. The NAT drops packets without a word, until the agent's kernel gives up.

    `lost_at` has the times at which it did, and `offline_at` those at which the service showed it offline.
    """

    def __init__(self, idle_s, plan=None):
        self.idle_s, self.lost_at, self.offline_at = idle_s, [], []
        self._rng, self._level = Random(0), 20.0
        super().__init__(Setup("pi", {"f": ["t"]}, data_plan=plan and Allowance.parse(plan)), period_s=60)

    def connect(self):
        self._sent_at = self._passed_at = self.now
        self._gives_up_at, self._keepalive_s = math.inf, self.agent.keepalive_s
        super().connect()

    def deliver(self, messages):
        super().deliver(messages if messages and self._passes() else [])

    def publish(self, messages):
        was_linked, heard = self.linked, len(self.down)
        self.linked = was_linked and self.now - self._passed_at <= self.idle_s
        super().publish(messages)
        self.linked = was_linked
        if len(self.down) > heard:
            self._passed_at = self.now
            self.agent.keepalive.hear(self.now)

    def run(self, length_s):
        for _ in range(length_s // STEP_S):
            self.now += STEP_S
            self._keep_link()
            slot = self.agent.fleets["f"].slot_at(self.agent.clock.time_s(self.now))
            if self.now % 60 == STEP_S and slot is not None:
                self._level += self._rng.gauss(0, 0.02)
                self.agent.observe("f", "t", slot, round(self._level, 2), self.now)
            if messages := self.agent.tick(self.now):
                self.exchange(messages)
            if self.agent.paused:
                self.disconnect()
            if not self.fleet.roster.present:
                self.offline_at.append(self.now)

    def _keep_link(self):
        if not self.linked:
            if self.agent.may_dial:
                self.connect()
        elif self.now >= self._gives_up_at:
            self.lost_at.append(self.now)
            self.agent.keepalive.lose(self.now)
            self.disconnect()
            super().deliver([self.agent.goodbye()])  # the broker publishes the will
        elif self.now >= self._sent_at + self._keepalive_s and self._passes():
            self.agent.keepalive.hear(self.now)

    def _passes(self):
        self._sent_at = self.now
        self.agent.keepalive.speak(self.now)
        if self.now - self._passed_at > self.idle_s:
            self._gives_up_at = min(self._gives_up_at, self.now + GIVING_UP_S)
            return False
        self._passed_at = self.now
        return True


@pytest.mark.parametrize(("idle_s", "keepalive_s"), [(350, 290), (600, 580)])
def test_an_agent_learns_to_hold_its_connection_and_remembers_how(idle_s, keepalive_s):
    pair = BehindNat(idle_s)
    pair.run(DAY_S // 2)
    assert pair.agent.keepalive_s == keepalive_s
    pair.reboot()
    assert pair.agent.keepalive_s == keepalive_s
    pair.connect()
    pair.run(DAY_S // 2)
    assert 3 <= len(pair.lost_at) <= 5
    assert max(pair.offline_at) < 3 * 3600


def test_two_megabytes_a_month_hold_a_nat_of_ten_minutes():
    pair = BehindNat(600, "2 MB/month")
    pair.run(DAY_S)
    spent = pair.agent.meter.wire_bytes
    pair.run(2 * DAY_S)
    assert max(pair.offline_at) < 3 * 3600
    assert spent + 15 * (pair.agent.meter.wire_bytes - spent) < 2e6
    assert len(pair.stored["f", "t"]) > 3 * 1440 - 200


def test_a_plan_that_cannot_hold_the_connection_wastes_no_pings_on_it(caplog):
    pair = BehindNat(350, "2 MB/month")
    usual_s = pair.agent.keepalive_s
    pair.run(DAY_S // 4)
    assert "cannot pay for the pings" in caplog.text
    assert pair.agent.keepalive_s == usual_s


def test_a_link_that_forgets_nothing_costs_no_more_pings():
    pair = BehindNat(math.inf)
    pair.run(DAY_S // 4)
    assert (pair.agent.keepalive_s, pair.lost_at) == (1160, [])


def lose_after(learner, *silences_s):
    """A connection that is answered after each silence but the last, in which it ends."""
    learner.connect(now := 0)
    for silence_s in silences_s[:-1]:
        learner.hear(now := now + silence_s)
    learner.lose(now + silences_s[-1])


def test_a_brokers_restarts_teach_nothing_and_its_idle_timeout_does():
    learner = Keepalive(6000, None, None)
    for silences_s in [(700,), (90,), (400,), (1500,), *[(6000, 1800)] * 5]:
        lose_after(learner, *silences_s)
    assert learner.seconds == 6000
    for _ in range(3):
        lose_after(learner, 1800)
    assert learner.seconds == 1160


def test_a_lesson_lapses_once_it_has_cost_some_megabytes():
    learner = Keepalive(None, None, {"fatal_s": 580, "answers": 0})
    pings = 4_000_000 // costs.ping_bytes()
    lose_after(learner, *[290] * pings)
    assert learner.seconds == 290
    lose_after(learner, *[290] * (keepalive.ANSWERS_REMEMBERED - pings + 5))
    assert (learner.seconds, learner.state()) == (1160, None)


@pytest.mark.brokers
def test_a_live_agent_learns_through_a_relay_and_remembers_after_a_kill(tmp_path):
    sensors = {"air": {"kind": "synthetic", "amplitude": 0, "spread": 0, "noise": 0}}
    with Rig(tmp_path) as rig, Relay(("127.0.0.1", rig.broker.port), idle_s=3.5) as relay:
        rig.fleet("f", period_s=0.5, heartbeat_slots=600, max_error=1)
        agent = rig.agent_process("f", "pi", sensors, broker={"port": relay.port}, keepalive_s=6)

        def stays_connected():
            forgotten, since = relay.forgotten, relay.passed[-1][0]
            eventually(lambda: relay.passed[-1][0] > since + 10)
            return relay.forgotten == forgotten and rig.get("/f")["online"] == 1

        eventually(lambda: "the keepalive is now 2 s" in agent.log.read_text(), 90)
        assert stays_connected()
        agent.kill()
        agent.start()
        assert stays_connected()
