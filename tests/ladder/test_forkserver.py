"""The tests' forked children must stand for those that a runner starts."""

import json
from pathlib import Path

import pytest

from runner.sandbox import confinement
from tests.kernels import run_rungs, wrapped

LOOKS_AROUND = """
import json, resource, socket, sys, tempfile
status = dict(line.split(":") for line in open("/proc/self/status"))
seen = {
    "rights": [status[name] for name in ("Uid", "CapPrm", "CapEff", "NoNewPrivs")],
    "mounts": sorted(line.split()[1] for line in open("/proc/self/mounts") if "headroom-" not in line),
    "shares namespaces with": [
        name for name in ("user", "mnt", "pid", "net", "ipc", "uts") if os.readlink(f"/proc/self/ns/{name}") in OUTSIDE
    ],
    "variables": sorted(os.environ),
    "home": os.getcwd() == os.environ["HOME"] == os.path.dirname(tempfile.gettempdir()),
    "memory": resource.getrlimit(resource.RLIMIT_DATA),
}
print(json.dumps(seen))
os._exit(7)
"""


@pytest.mark.skipif(not confinement.has_bubblewrap(), reason="needs bubblewrap")
def test_a_forked_child_is_confined_as_a_fresh_one_is(request):
    def surroundings():
        outside = [str(each.readlink()) for each in Path("/proc/self/ns").iterdir()]
        failure = run_rungs(wrapped("rms_norm/c", f"OUTSIDE = {outside}{LOOKS_AROUND}"), through="build")[
            "build"
        ].failure
        assert "exit status 7" in failure.problem
        return json.loads(failure.detail)

    forked = surroundings()
    request.getfixturevalue("fresh_children")
    assert forked == surroundings()
    assert (forked["shares namespaces with"], forked["home"]) == ([], True)
