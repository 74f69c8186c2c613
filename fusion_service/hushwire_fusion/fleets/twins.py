"""Twins: two agents that run at once under one name, as after a card was cloned.

Each start of an agent is a *process*, which its hellos name. A process that the service has never seen takes
over at once, since that is how a restart or a new device looks. If the process that it replaced comes back,
the two are twins: the earlier keeps the name, and the later is barred.
"""

from enum import Enum, auto

from hushwire.protocol.control import Presence
from hushwire_fusion.records import Succession

PROCESSES_KEPT = 8
BARRED = (
    "another agent with this name was here first, as after cloning a card; this one's readings wait. Give it "
    "and its sensors their own names, or stop the other and retire its sensors"
)


class Verdict(Enum):
    WELCOME = auto()
    CHALLENGED = auto()
    """It may be a delayed hello of a process that has ended. Only a live one can name its rival."""
    BARRED = auto()


def judge(before: Succession, hello: Presence, now: float) -> tuple[Verdict, Succession]:
    process = hello.process
    if process == before.process:
        return Verdict.WELCOME, before
    if process in before.barred:
        return Verdict.BARRED, before._replace(twin_s=now)
    if process not in before.replaced:
        replaced = _with(before.replaced, before.process)
        return Verdict.WELCOME, before._replace(process=process, replaced=replaced)
    if hello.rival != before.process:
        return Verdict.CHALLENGED, before
    return Verdict.WELCOME, Succession(process, before.replaced, _with(before.barred, before.process), now)


def _with(processes: tuple[int, ...], latest: int) -> tuple[int, ...]:
    """Zero stands for an agent that does not name its process."""
    return (*(p for p in processes if p != latest), latest)[-PROCESSES_KEPT:] if latest else processes
