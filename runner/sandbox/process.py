"""The supervisor's handle on one sandboxed child. It sends requests, enforces limits and assigns blame."""

import os
import re
import selectors
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import psutil
import torch
from pydantic import TypeAdapter, ValidationError
from torch import Tensor

from kernels.submission import Submission
from kernels.targets import Target, dump_target
from runner.sandbox import confinement, messages
from runner.sandbox.disk import lack_of_space
from runner.sandbox.kills import KillWatcher
from runner.sandbox.limits import Limits
from runner.sandbox.messages import Call, Mode, Observation, RemoteException
from runner.sandbox.packages import missing_package
from runner.system.errors import CannotJudge, Failure, HostFault, InfrastructureError, MissingPackage, Rejection
from runner.system.lifetime import process_tree, signal_tree
from runner.system.once import once
from runner.system.stalls import StallDetector

T = TypeVar("T")

_MAX_OUTPUT = 16 * 2**20
_OUTPUT_TAIL = 8000
_START_SECONDS = 300
_POLL_SECONDS = 0.25
_USAGE_CHECK_SPACING, _MAX_USAGE_CHECK_SECONDS = 100, 2
_COMPILING_TIME_FACTOR = 10
"""An extension that includes torch's headers takes a minute or more to compile, as do an autotuner's configs."""
_HUGE_TIME_FACTOR = 5
"""A right but slow kernel may need minutes for billions of elements."""
_EXACT_ALLOCATIONS = {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
_KILLED = "A process was killed, as by `kill -9` or because the machine ran out of memory."
_TIMED_OUT = re.compile(r"timed? ?out", re.IGNORECASE)


@dataclass(frozen=True)
class Reply:
    result: Any
    tensors: dict[str, Tensor]


@dataclass(frozen=True)
class Python:
    """The interpreter that runs a child, with further variables. Another than ours has only its own packages."""

    path: Path = Path(sys.executable)
    variables: Mapping[str, str] = field(default_factory=dict)
    import_path: Sequence[Path] = ()


class Child:
    """Runs one sandboxed process, whose handler's methods can be called by name.

    Until submitted code is loaded, a failure raises InfrastructureError. From then on it raises Rejection, unless
    the machine caused it.
    """

    popen = subprocess.Popen[bytes]

    def __init__(
        self,
        role: str,
        mode: Mode,
        *,
        gpu: bool,
        limits: Limits,
        readable: Iterable[Path] = (),
        cache: Path | None = None,
        under: Sequence[str] = (),
        python: Python | None = None,
    ) -> None:
        """Start the process. `cache` is a folder for compilers that outlives it, and `under` a tool to run it under."""
        self._mode, self._limits, self._gpu, self._is_under_a_tool = mode, limits, gpu, bool(under)
        self.holds_submission, self._build_time_factor = False, 1
        self.extra_seconds = 0.0
        """Seconds to allow beyond the limit, for work that is known to be long."""
        self.most_bytes = messages.MAX_BYTES
        """The most that a reply may hold. If it is raised, large tensors are read straight onto the GPU."""
        self.environment_name = "Headroom's environment"
        """Says where the packages that the child imports are installed."""
        self._submission: Submission | None = None
        self._waiter: threading.Thread | None = None
        self._output, self._output_size = b"", 0
        self._deadline = self._next_poll = self._next_usage_check = self._time_limit = 0.0
        self._folder = tempfile.TemporaryDirectory(prefix="headroom-", ignore_cleanup_errors=True)
        self._scratch = Path(self._folder.name).resolve()
        (self._scratch / "tmp").mkdir()
        self._writable = [self._scratch, *filter(None, [cache])]
        self._socket, child_socket = socket.socketpair()
        memory = int(limits.gibibytes * 2**30)
        # CUDA reserves far more address space than it uses, so on a GPU only resident memory is capped.
        options = [role, mode, str(child_socket.fileno()), str(0 if gpu else memory)]
        python = python or Python()
        command = [*under, str(python.path), "-P", "-m", "runner.child", *options]
        environment = confinement.environment(self._scratch, gpu=gpu, cache=cache)
        imports = environment["PYTHONPATH"] if python.path == Path(sys.executable) else str(confinement.CODE)
        imports = os.pathsep.join(filter(None, [imports, *map(str, python.import_path)]))
        environment |= {**python.variables, "PYTHONPATH": imports, **(_EXACT_ALLOCATIONS if under else {})}
        with child_socket:
            self._process = self.popen(
                confinement.confine(command, self._scratch, gpu=gpu, readable=readable, cache=cache),
                env=environment,
                cwd=self._scratch,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=[child_socket.fileno()],
                start_new_session=True,
            )
        assert self._process.stdout
        self._pipe = self._process.stdout
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._pipe, selectors.EVENT_READ)
        self._selector.register(self._socket, selectors.EVENT_READ)
        self._kills, self._stalls, self._earlier_stalls = KillWatcher(), StallDetector(), 0

    @property
    def scratch(self) -> Path:
        return self._scratch

    def add(self, submission: Submission, folder: str) -> None:
        """Write a submission's files into a folder of the child's scratch space."""
        submission.write(self._scratch / folder)

    def prepare(self, submission: Submission, target: Target) -> "Child":
        """Send the submission's files without waiting, so that the child gets ready in the background until `load`."""
        self.add(submission, "submission")
        self._submission = submission
        self._build_time_factor = _COMPILING_TIME_FACTOR if submission.manifest.language in ("cuda", "cpp") else 1
        self.send("prepare", target=dump_target(target), manifest=submission.manifest.to_toml())
        return self

    def load(self) -> "Child":
        """Build and import the submission."""
        self.restart_time_limit()  # A sanitizer's child is prepared several rungs before it is loaded.
        self.receive()
        self.holds_submission = True
        self.call("load")
        return self

    def synchronize(self) -> None:
        """Wait until the device is idle, and leave it in the same state for every child. Call this before timing.

        On an H100 each kernel of a graph starts 0.4 µs later once its process has used other streams, until another
        process has had the GPU. That is 6% of a decode step, so this process takes the GPU for a moment.
        """
        self._next_poll = self._next_usage_check = 0  # Check the limits now, and not while timing.
        self.call("synchronize")
        if self._gpu:
            torch.zeros(1, device="cuda").item()

    def run_case(
        self, method: str, call: Call, tensors: Mapping[str, Tensor], **options: Any
    ) -> tuple[Observation, dict[str, Tensor]]:
        """Have the harness `observe` or `dry_run` one call of the kernel."""
        reply = self.call(method, tensors, call=call.model_dump(), **options)
        observation = self.parse(Observation, reply.result)
        if raised := observation.raised:
            fault = self.find_host_fault(raised.message, raised.traceback)
            # Outside its envelope a kernel may raise anything, and is never served.
            is_inside = self._submission and call.case.is_inside(self._submission.manifest.envelope)
            if fault and (is_inside or not isinstance(fault, MissingPackage)):
                raise fault
        return observation, reply.tensors

    def call(self, method: str, tensors: Mapping[str, Tensor] | None = None, **arguments: Any) -> Reply:
        self.send(method, tensors, **arguments)
        return self.receive()

    def send(self, method: str, tensors: Mapping[str, Tensor] | None = None, **arguments: Any) -> None:
        """Send a request without waiting for its reply, and start its time limit."""
        factor = self._build_time_factor if method in ("load", "describe_builds", "dry_run", "run_unguarded") else 1
        factor *= _HUGE_TIME_FACTOR if method == "observe_stretched" else 1
        self._time_limit = self.extra_seconds + (
            self._limits.seconds * factor if self.holds_submission else _START_SECONDS
        )
        self.restart_time_limit()
        for piece in messages.pieces({"method": method, "arguments": arguments}, tensors):
            self._write(memoryview(piece))

    def _write(self, unsent: memoryview) -> None:
        while unsent:
            self._wait(selectors.EVENT_WRITE)
            try:
                unsent = unsent[self._socket.send(unsent, socket.MSG_DONTWAIT) :]
            except BlockingIOError:
                continue
            except ConnectionError:
                raise self._exit_error() from None

    def receive(self) -> Reply:
        """Wait for the next reply. An exception in the child is raised here, with the blame assigned."""
        try:
            device = "cuda" if self._gpu and self.most_bytes > messages.MAX_BYTES else "cpu"
            body, tensors = messages.decode(self._read, self.most_bytes, device)
        except (Rejection, InfrastructureError):
            raise
        except Exception as error:  # The bytes are untrusted, and safetensors has exceptions of its own.
            raise self.blame(f"The process sent an unreadable reply: {error}") from None
        if "raised" in body:
            raised = self.parse(RemoteException, body["raised"])
            fault = self.blame(raised.message, where=raised.where, detail=raised.traceback)
            if raised.wants_gpu and self._mode is not Mode.NATIVE and not isinstance(fault, HostFault):
                raise CannotJudge(f"The kernel's Python code needs a real GPU: {raised.located}")
            if raised.in_interpreter and self._mode is Mode.INTERPRET and not isinstance(fault, HostFault):
                raise CannotJudge(f"The kernel compiles, but Triton's interpreter raised {raised.located}")
            raise fault
        self.restart_time_limit()  # A request may have several replies.
        return Reply(body.get("result"), tensors)

    def restart_time_limit(self) -> None:
        """Count the latest request's time limit from now. Call this before reading a reply that was left waiting."""
        self._deadline, self._earlier_stalls = time.monotonic() + self._time_limit, len(self._stalls.stalls())

    def parse(self, kind: type[T], result: object) -> T:
        """Validate a reply's result as the given type. The child is not trusted to send the right one."""
        try:
            return TypeAdapter(kind).validate_python(result)
        except ValidationError as error:
            raise self.blame("The process sent a malformed reply.", detail=str(error)) from None

    def blame(self, problem: str, *, where: str = "", detail: str = "") -> Exception:
        """Return the exception to raise for a problem: the machine's, the submission's or our own."""
        return self.find_host_fault(problem, detail) or self._own_fault(problem, where, detail)

    def find_host_fault(self, problem: str, detail: str = "") -> HostFault | None:
        """Return the fault of the machine that caused a problem, if one did. `detail` is a traceback or a log."""
        report = detail if problem in detail else f"{problem}\n{detail}".strip()
        self._kills.follow(process_tree(self._process.pid))
        if self._kills.explains(report):
            return HostFault(_KILLED, report)
        if full := lack_of_space(report):
            return HostFault(full, report)
        if _TIMED_OUT.search(report) and (seconds := self._stalled_seconds()):
            return HostFault(f"The runner stood still for {seconds:.0f} s.", report)
        return self._find_missing_package(report)

    def finish(self) -> str:
        """Let the child end by itself, and return the last of its output."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(10)
        while any(key.fileobj is self._pipe for key, _ in self._selector.select(0)):
            self._drain()
        self.close()
        return self._output.decode(errors="replace")

    def in_background(self, requests: Callable[[], object]) -> threading.Thread:
        """Make the child's last requests in a thread, which holds it to its limits. Their errors are ignored."""

        def wait() -> None:
            with suppress(Exception):
                requests()
            self._kill()

        self._waiter = threading.Thread(target=wait, daemon=True)
        self._waiter.start()
        return self._waiter

    @contextmanager
    def allowed(self, seconds: float, gibibytes: float) -> Iterator[None]:
        """Add to the limits on each request's time and on memory, for work that is known to be large."""
        before = self._limits
        self._limits = replace(before, seconds=before.seconds + seconds, gibibytes=before.gibibytes + gibibytes)
        try:
            yield
        finally:
            self._limits = before

    def pause(self) -> None:
        signal_tree(self._process.pid, signal.SIGSTOP)

    @contextmanager
    def resumed(self) -> Iterator[None]:
        signal_tree(self._process.pid, signal.SIGCONT)
        try:
            yield
        finally:
            self.pause()

    def close(self) -> None:
        """Kill the child with all its descendants, and delete its scratch folder."""
        if self._pipe.closed:
            return
        self._kill()
        if self._waiter:
            self._waiter.join()
        for resource in (self._selector, self._socket, self._pipe, self._kills, self._stalls):
            resource.close()
        self._folder.cleanup()

    @once
    def _kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGSTOP)  # So that nothing forks while it is being ended.
        members = process_tree(self._process.pid)
        signal_tree(self._process.pid, signal.SIGKILL)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        # GPU memory comes back only once the process is gone, and the next arm needs it.
        deadline = time.monotonic() + 10
        while any(map(_holds_memory, members)) and time.monotonic() < deadline:
            time.sleep(0.01)

    def _find_missing_package(self, report: str) -> MissingPackage | None:
        name = missing_package(report, self._submission.files if self._submission else {})
        advice = f"Install the package that provides it in {self.environment_name}, and run again."
        advice += " If it is a file of your own, add it to the submission." * self.holds_submission
        return MissingPackage(f"{name} is missing. {advice}", report) if name else None

    def _own_fault(self, problem: str, where: str = "", detail: str = "") -> Exception:
        detail = detail or self._output.decode(errors="replace")
        if self.holds_submission:
            return Rejection(Failure(problem=problem, where=where, detail=detail))
        return InfrastructureError(problem, detail)

    def _stalled_seconds(self) -> float:
        """Return how long the runner has stood still during this request, which does not count towards its limit."""
        return sum(self._stalls.stalls()[self._earlier_stalls :])

    def _read(self, size: int) -> bytes:
        chunks = []
        while size:
            self._wait(selectors.EVENT_READ)
            try:
                chunk = self._socket.recv(min(size, 2**20))
            except ConnectionError:
                chunk = b""
            if not chunk:
                raise self._exit_error()
            chunks.append(chunk)
            size -= len(chunk)
        return b"".join(chunks)

    def _wait(self, event: int) -> None:
        """Wait for the socket, draining the child's output and holding it to its limits meanwhile."""
        self._selector.modify(self._socket, event)
        while True:
            ready = [key.fileobj for key, _ in self._selector.select(_POLL_SECONDS)]
            if self._pipe in ready:
                self._drain()
            if time.monotonic() > self._next_poll:
                self._enforce_limits()
            if self._socket in ready:
                return

    def _drain(self) -> None:
        chunk = os.read(self._pipe.fileno(), 2**16)
        if not chunk:
            self._selector.unregister(self._pipe)
        self._output = (self._output + chunk)[-_OUTPUT_TAIL:]
        self._output_size += len(chunk)
        if self._output_size > _MAX_OUTPUT:
            raise self._own_fault(f"The process printed more than {_MAX_OUTPUT >> 20} MiB.")

    def _enforce_limits(self) -> None:
        self._next_poll = time.monotonic() + _POLL_SECONDS
        if (late := time.monotonic() - self._stalled_seconds() - self._deadline) > 0 and not self._is_compiling(late):
            raise self.blame(f"The process did not answer within {self._time_limit:g} s.")
        started = time.monotonic()
        if started > self._next_usage_check:
            self._kills.follow(processes := process_tree(self._process.pid))
            if violation := self._limits.violation(processes, self._writable):
                raise self._own_fault(violation)
            # Summing an engine's thousands of files is slow, and must seldom delay the timestamp of a reply.
            self._next_usage_check = started + min(
                _USAGE_CHECK_SPACING * (time.monotonic() - started), _MAX_USAGE_CHECK_SECONDS
            )

    def _is_compiling(self, late: float) -> bool:
        """Return whether Triton still makes new builds, as an autotuner does for minutes. That is given more time."""
        builds, seconds = self._writable[-1] / "triton", self._limits.seconds
        may_go_on = self.holds_submission and late < (_COMPILING_TIME_FACTOR - 1) * seconds and builds.is_dir()
        return may_go_on and time.time() - builds.stat().st_mtime < seconds

    def _exit_error(self) -> Exception:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(2)
        if any(key.fileobj is self._pipe for key, _ in self._selector.select(0)):
            self._drain()
        code = self._process.returncode
        if code is None:
            return self.blame("The process closed its connection instead of answering.")
        number = -code if code < 0 else code - 128  # bubblewrap reports a signal as a shell does.
        if self._is_under_a_tool and code in (signal.SIGKILL, signal.SIGTERM):  # It exits with the signal's number.
            number = code
        how = signal.strsignal(number) if 0 < number < signal.NSIG else f"exit status {code}"
        problem = f"The process ended instead of answering ({how})."
        report = f"{problem}\n{self._output.decode(errors='replace')}"
        # The rest of a sandbox is killed as its first process ends, so other kills say nothing here.
        if fault := _KILLED if number in (signal.SIGKILL, signal.SIGTERM) else lack_of_space(report):
            return HostFault(fault, report)
        return (None if self.holds_submission else self._find_missing_package(report)) or self._own_fault(problem)


def _holds_memory(process: psutil.Process) -> bool:
    try:
        return process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
    except psutil.Error:
        return False
