import os
import signal
import subprocess
import sys
import time

SCRIPT = """
import os, signal
from runner.worker import host_faults
from tests.evidence import ladder_records

def stalling():
    os.kill(os.getpid(), signal.SIGSTOP)
    yield from ladder_records("build")

print(*(each.status for each in host_faults.invalidate_failures(ladder_records("build"))))
host_faults._STALL_SECONDS = 1
print(*(each.summary for each in host_faults.invalidate_failures(stalling())), sep="|")
"""


def test_a_failure_stands_unless_the_runner_was_suspended_meanwhile(pytestconfig):
    command = [sys.executable, "-c", SCRIPT]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=pytestconfig.rootpath) as process:
        os.waitpid(process.pid, os.WUNTRACED)
        time.sleep(1.5)
        process.send_signal(signal.SIGCONT)
        plain, stalled = process.stdout.read().splitlines()
    assert plain.startswith("pass fail skipped")
    assert stalled.split("|")[1].startswith("The runner stood still")
    assert set(stalled.split("|")[2:]) == {"Not run: build was invalid."}
