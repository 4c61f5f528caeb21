"""The child that runs an engine's own build, test and server commands. Their only network is its loopback."""

import asyncio
import os
import re
import shutil
import subprocess
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar
from xml.etree import ElementTree

import httpx

from kernels.traffic import Request
from runner import profiles
from runner.engine import completions
from runner.engine.completions import BadAnswer
from runner.sandbox.messages import Mode, ServingStats

T = TypeVar("T")

_POLL_SECONDS = 0.1
_TRACE_SECONDS = 60
_KEPT_OUTPUT = 8000
_TROUBLE = re.compile(r"\w(Error|Exception): |[Ff]atal|unexpectedly|terminate called|hit an exception")
_TROUBLED_LINES = 6


class EngineHost:
    def __init__(self, mode: Mode, report: Callable[[Any], None]) -> None:
        self._report, self._loop = report, asyncio.new_event_loop()
        self._log, self._logged_at_start = Path("output.log").resolve(), 0

    def ping(self) -> None:
        """Reply as soon as the process has started."""

    def synchronize(self) -> None:
        """Do nothing, since a server with no request is already idle."""

    def capture(self, engine: str, context: int) -> None:
        """Do nothing, since a server captures its CUDA graphs when it starts."""

    def run(self, command: list[str], variables: dict[str, str], folder: str) -> int:
        """Run a command to its end, and return its exit status."""
        return self._start(command, variables, folder).wait()

    def output(self) -> str:
        """Return the command's output. A long one keeps its start and its end, since a server's worker fails first."""
        with self._log.open("rb") as log:
            start, middle = log.read(_KEPT_OUTPUT), self._log.stat().st_size - 2 * _KEPT_OUTPUT
            gap = f"\n[{middle:,} bytes left out]\n" if middle > 0 else ""
            log.seek(max(middle, 0), os.SEEK_CUR)
            return "\n".join((start + gap.encode() + log.read(_KEPT_OUTPUT)).decode(errors="replace").splitlines())

    def results(self, report: str) -> dict[str, tuple[str, str]]:
        """Read a JUnit XML report. Return each test's outcome, such as "passed", and its message, by name."""
        found = {}
        with suppress(OSError, ElementTree.ParseError):
            for case in ElementTree.parse(report).iter("testcase"):
                name = "::".join(filter(None, [case.get("classname"), case.get("name")]))
                ends = [each for each in case if each.tag in ("failure", "error", "skipped")]
                if ends or name not in found:
                    found[name] = (ends[0].tag, ends[0].get("message", "")[:300]) if ends else ("passed", "")
        return found

    def open(self, port: int, fields: dict[str, Any], core: int | None, **launch: Any) -> int | None:
        """Start the server and wait until it is ready. If it ends instead, return its exit status."""
        self.launch(port, fields, core, **launch)
        return self.wait()

    def launch(self, address: int | str, fields: dict[str, Any], core: int | None, **launch: Any) -> None:
        if core is not None:
            os.sched_setaffinity(0, {core})
        self._http, self._fields = completions.connect(address), fields
        self._server = self._start(**launch)

    def wait(self) -> int | None:
        server = self._server
        while server.poll() is None:
            with suppress(httpx.TransportError):
                if self._loop.run_until_complete(self._http.get("/health")).is_success:
                    self._logged_at_start = self._log.stat().st_size
                    return None
            time.sleep(_POLL_SECONDS)
        return server.returncode

    def serve(
        self,
        engine: str,
        requests: list[Any],
        at_once: int | None = None,
        is_warm_up: bool = False,
        is_traced: bool = False,
    ) -> Any:
        parsed = [Request(*request) for request in requests]
        self._await(completions.serve(self._http, self._fields, parsed, self._report, at_once))
        return ServingStats(calls=[], host_busy=None).model_dump()

    def start_profile(self, engine: str, folder: str) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        Path(folder).mkdir()
        self._post("/start_profile")

    def stop_profile(self, engine: str, folder: str) -> dict[str, Any]:
        """Stop the profiler. Each of a server's processes may leave a trace, so return the busiest one's breakdown."""
        self._post("/stop_profile")
        deadline = time.monotonic() + _TRACE_SECONDS
        while True:
            try:
                if breakdowns := [profiles.read(path) for path in Path(folder).rglob("*.trace.json*")]:
                    return max(breakdowns, key=lambda each: (each.device != "CPU", each.kernel_us)).model_dump()
                raise profiles.ProfileError("The server left no *.trace.json in {profiles}.")
            except profiles.ProfileError:  # It may still be writing.
                if time.monotonic() > deadline:
                    raise
                time.sleep(_POLL_SECONDS)

    def _await(self, work: Awaitable[T]) -> T:
        try:
            return self._loop.run_until_complete(work)
        except (httpx.HTTPError, BadAnswer) as error:
            failure = BadAnswer(str(error) or "the server dropped a request")
            failure.add_note(self._describe_trouble())
            raise failure from None

    def _describe_trouble(self) -> str:
        """Return the end of what the server printed in service, the first errors in that, and how it ended."""
        with suppress(subprocess.TimeoutExpired):
            self._server.wait(1)
        log = self._log.read_bytes()[self._logged_at_start :].decode(errors="replace")
        errors = list(dict.fromkeys(line[:300] for line in log.splitlines() if _TROUBLE.search(line)))
        lines = [log[-_KEPT_OUTPUT // 3 :], *["Its first errors:"] * bool(errors), *errors[:_TROUBLED_LINES]]
        if (status := self._server.returncode) is not None:
            lines.append(f"The server ended with exit status {status}.")
        return "\n".join(lines)

    def _post(self, path: str) -> None:
        if not (response := self._await(self._http.post(path))).is_success:
            raise BadAnswer(f"the server answered {response.status_code} to POST {path}")

    def _start(self, command: list[str], variables: dict[str, str], folder: str) -> subprocess.Popen[bytes]:
        inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        with self._log.open("wb") as log:
            return subprocess.Popen(command, env=inherited | variables, cwd=folder, stdout=log, stderr=log)
