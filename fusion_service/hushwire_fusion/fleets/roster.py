"""Who is in a fleet, which agent speaks for each sensor, and who is present."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from hushwire.protocol.topics import checked_name
from hushwire_fusion.records import Member


class Refusal(Exception):
    """A sensor cannot join. The message is sent to its agent."""


class Roster:
    """A sensor belongs to the first agent that names it, until it is retired, so two never mix their data.

    A renamed sensor also answers to its former names, until a hello of its agent no longer has them.

    `changed` collects the members to store. `paced` are those present that follow the fleet's threshold,
    which a sender of plain numbers does not.
    """

    def __init__(self, members: Iterable[Member], most_sensors: int) -> None:
        self.members = {member.name: member for member in members}
        self.numbered = {member.number: member for member in self.members.values()}
        self.present = {name: member for name, member in self.members.items() if member.online}
        self.paced = set(self.present)
        self.changed: dict[int, Member] = {}
        self.freed: list[Member] = []
        """Those just retired, whose names other agents may be waiting for."""
        self._most_sensors = most_sensors
        self._of_agent: defaultdict[str, list[Member]] = defaultdict(list)
        for member in self.members.values():
            if not member.retired:
                self._of_agent[member.agent].append(member)
        self._enrolled = sum(map(len, self._of_agent.values()))
        self._by_former_name = {name: m for m in self.members.values() for name in m.former_names.split()}

    @property
    def agents(self) -> Mapping[str, Sequence[Member]]:
        """Each agent's sensors that are not retired."""
        return self._of_agent

    def member(self, sensor: str) -> Member | None:
        """By the name that its agent uses, which may be a former one."""
        return self.members.get(self._present_name(sensor))

    def objections(self, agent: str, sensors: Collection[str]) -> dict[str, str]:
        """Those of a hello's sensors that this agent may not speak for, each with the reason."""
        found = {sensor: objection for sensor in sensors if (objection := self.objection(agent, sensor))}
        spellings: dict[str, str] = {}
        for sensor in sensors if self._by_former_name else ():
            if (other := spellings.setdefault(self._present_name(sensor), sensor)) != sensor:
                found[other] = found[sensor] = (
                    f"{other!r} and {sensor!r} are one sensor, which was renamed; keep one name in the config"
                )
        return found

    def objection(self, agent: str, sensor: str) -> str | None:
        """Why this agent may not speak for this sensor."""
        member = self.members.get(self._present_name(sensor))
        if member is None or member.retired:
            if self._enrolled >= self._most_sensors:
                return f"the fleet is full: {sensor!r} would pass its limit of {self._most_sensors} sensors"
        elif member.agent != agent:
            return (
                f"the sensor name {sensor!r} belongs to agent {member.agent!r}; rename it or retire that one"
            )
        return None

    def admit(self, agent: str, sensor: str, *, present: bool = True) -> Member:
        """Enrol a sensor if it is new, and mark it `present`. Raises Refusal or MalformedPacket."""
        member = self.present.get(sensor := self._present_name(sensor))
        if member and member.agent == agent:
            self.paced.add(sensor)
            return member
        if objection := self.objection(checked_name(agent), checked_name(sensor)):
            raise Refusal(objection)
        member = self.members.setdefault(
            sensor, Member(len(self.members), sensor, agent, online=False, retired=True)
        )
        self.numbered[member.number] = member
        if member.retired:
            member.agent, member.retired = agent, False
            self._of_agent[agent].append(member)
            self._enrolled += 1
        if present:
            member.online, self.present[sensor] = True, member
            self.paced.add(sensor)
        self.changed[member.number] = member
        return member

    def leave(self, agent: str, staying: Iterable[str] = ()) -> None:
        kept = set(map(self._present_name, staying))
        for member in self._of_agent.get(agent, ()):
            if member.online and member.name not in kept:
                member.online = False
                self.changed[member.number] = self.present.pop(member.name)
                self.paced.discard(member.name)

    def retire(self, sensor: str) -> None:
        member = self.members.get(sensor)
        if member and not member.retired:
            member.online, member.retired = False, True
            self.present.pop(sensor, None)
            self.paced.discard(sensor)
            self._of_agent[member.agent].remove(member)
            self._enrolled -= 1
            self.freed.append(member)
            self.changed[member.number] = member

    def rename(self, old: str, new: str) -> bool:
        """False if the new name is taken. A retired sensor has no agent to keep its old name for."""
        member = self.members.get(old)
        if member is None or new in self.members or self._by_former_name.get(new, member) is not member:
            return False
        self.members[new], member.name = self.members.pop(old), new
        if self.present.pop(old, None):
            self.present[new] = member
        if old in self.paced:
            self.paced ^= {old, new}
        self._keep_former(member, set() if member.retired else {old, *member.former_names.split()} - {new})
        return True

    def free_names(self, agent: str, used: Collection[str]) -> None:
        """Forget the former names that an agent's whole hello does without."""
        for member in self._of_agent.get(agent, ()) if self._by_former_name else ():
            former = set(member.former_names.split())
            if former and not former.issubset(used):
                self._keep_former(member, former.intersection(used))

    def _keep_former(self, member: Member, names: set[str]) -> None:
        for name in member.former_names.split():
            del self._by_former_name[name]
        self._by_former_name |= dict.fromkeys(names, member)
        member.former_names = " ".join(sorted(names))
        self.changed[member.number] = member

    def _present_name(self, sensor: str) -> str:
        member = self._by_former_name.get(sensor)
        return member.name if member else sensor
