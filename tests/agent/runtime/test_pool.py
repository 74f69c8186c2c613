import queue
import subprocess
import sys
import threading
from functools import partial

from hypothesis import given
from hypothesis import strategies as st

from hushwire_agent.runtime.pool import Pool

POOL = Pool(3)


@given(st.lists(st.sampled_from("abcde"), max_size=30))
def test_every_job_runs_and_a_lane_keeps_its_order(lanes):
    done = queue.SimpleQueue()
    jobs = [(lane, number) for number, lane in enumerate(lanes)]
    for job in jobs:
        POOL.submit(job[0], partial(done.put, job))
    assert sorted((done.get(timeout=60) for _ in jobs), key=lambda job: job[0]) == sorted(jobs)


def test_the_threads_that_there_are_do_the_work_when_the_system_allows_no_more(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    pool, gate, done = Pool(8), threading.Event(), threading.Event()
    pool.submit("first", gate.wait)
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", refuse)
        pool.submit("second", done.set)
    gate.set()
    assert done.wait(60)


def test_full_pools_fit_in_a_gigabyte_of_address_space():
    code = """
import resource, threading
from hushwire_agent.runtime.pool import Pool, share_heaps
resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
share_heaps()
pool, everyone = Pool(64), threading.Barrier(65, timeout=20)
for lane in range(64):
    pool.submit(lane, everyone.wait)
everyone.wait()
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
