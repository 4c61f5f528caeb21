"""Runs the commands that repeat a comparison in a real shell, with programs that only record how they were called."""

import json
import os
import subprocess
import sys

_RECORDER = """#!{python} -S
import json, os, sys, time
words = [os.path.basename(sys.argv[0]), *sys.argv[1:]]
with open("calls", "a") as calls:
    print(json.dumps(words), file=calls)
if words[1] == "serve":
    open("is-up", "w").close()
    time.sleep(60)
"""


def program(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


def calls_of(script, folder):
    """Return the words of each call of `vllm` and `lm_eval`."""
    for name in ("bin/vllm", "bin/lm_eval", "baseline/.venv/bin/vllm", "candidate/.venv/bin/vllm"):
        program(folder / name, _RECORDER.format(python=sys.executable))
    program(folder / "bin/python", "#!/bin/sh\n")
    program(folder / "bin/curl", "#!/bin/sh\nrm is-up\n")
    program(folder / "bin/sleep", "#!/bin/sh\n/bin/sleep 0.02\n")
    variables = {"PATH": f"{folder / 'bin'}:{os.environ['PATH']}"}
    subprocess.run(["sh", "-c", script], cwd=folder, env=variables, capture_output=True, timeout=50, check=False)
    return [json.loads(line) for line in (folder / "calls").read_text().splitlines()]


def option(words, name):
    return words[words.index(name) + 1]
