import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing
from uuid import uuid4

from autocuda.core.lock import FairLock, _is_locked_before
from autocuda.core.machine import Machine
from autocuda.core.turns import Turns
from support import wait_until

WAITER = """
import sys, pathlib
from autocuda.core.lock import FairLock
with FairLock(pathlib.Path(sys.argv[1])), open(sys.argv[1] + ".order", "a") as order:
    order.write(sys.argv[2])
"""


def test_a_fair_lock_goes_in_order_past_those_who_die_or_are_suspended(tmp_path):
    lock, waiters = FairLock(tmp_path / "lock"), []
    with lock, (tmp_path / "lock.queue").open() as queue:
        for name in "abcdef":
            waiters.append(subprocess.Popen([sys.executable, "-c", WAITER, lock.path, name]))
            wait_until(lambda: f" {waiters[-1].pid} " in open("/proc/locks").read())  # noqa: PTH123, SIM115
        assert _is_locked_before(queue.fileno(), time.time_ns())
        waiters[1].kill()
        waiters[4].send_signal(signal.SIGSTOP)
    waiters[5].wait(60)
    waiters[4].send_signal(signal.SIGCONT)
    assert [waiter.wait(60) for waiter in waiters] == [0, -9, 0, 0, 0, 0]
    assert (tmp_path / "lock.order").read_text() == "acdfe"


def test_a_build_stands_still_while_another_is_timed_and_loses_none_of_its_timeout(tmp_path):
    card, ticks, codes = f"test-{uuid4().hex}", tmp_path / "ticks", []
    builder, timer = Machine(Turns(card)), Machine(Turns(card))
    loop = "until [ -e done ]; do echo >> ticks; sleep 0.01; done"
    process = builder.start(f"setsid sh -c '{loop}' & wait", tmp_path, os.environ, tmp_path / "log")

    def build():
        with closing(process), builder.giving_way(process):
            codes.append(process.wait(timeout=2))

    (thread := threading.Thread(target=build)).start()
    wait_until(ticks.exists)
    with timer.timing():
        time.sleep(0.1)
        before = ticks.stat().st_size
        time.sleep(2.5)
        assert ticks.stat().st_size == before
        (tmp_path / "done").touch()
    thread.join()
    assert codes == [0] and builder.turns.waited > 2.5
