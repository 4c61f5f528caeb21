"""Starts confined children in a tenth of a second, by forking a process that has imported torch already.

The tests start hundreds of children, and each would spend seconds on its imports. Here bubblewrap still makes every
sandbox from the runner's own command line, but runs a placeholder in it. A fork joins the placeholder's namespaces,
drops its capabilities and runs `runner.child`. The runner itself never does this.
"""

import ctypes
import gc
import json
import os
import runpy
import socket
import subprocess
import sys
import tempfile
import threading
import traceback
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path

import psutil

from runner.sandbox import confinement

_CHILD = [sys.executable, "-P", "-m", "runner.child"]
_PLACEHOLDER = ["sh", "-c", "echo; read status; exit $status"]
"""Says that the sandbox is ready, and later ends with the status of the fork."""
_NAMESPACES = 0x7E020000
"""User, mount, process, network, IPC, host name and control group: all that `--unshare-all` makes."""
_PR_SET_NO_NEW_PRIVS = 38
_CAPABILITIES_VERSION_3 = 0x20080522


class ForkServers(ExitStack):
    """One for each role, mode and import path, started when it is first needed."""

    def __init__(self):
        super().__init__()
        self._servers, self._lock = {}, threading.Lock()

    def popen(self, command, **options):
        """As `subprocess.Popen`, to which it leaves children with no sandbox, with a GPU or under a tool."""
        with self._lock:  # A server's answer does not say whose request it is for.
            return self._popen(command, options)

    def _popen(self, command, options):
        sandbox, child, arguments = command[:-8], command[-8:-4], command[-4:]
        if child == _CHILD and sandbox[-2:-1] == ["--chdir"] and options["env"].get("CUDA_VISIBLE_DEVICES") == "":
            server = self._server(*arguments[:2], options["env"]["PYTHONPATH"])
            process = subprocess.Popen(
                [*sandbox, *_PLACEHOLDER], **options | {"stdin": subprocess.PIPE, "pass_fds": []}
            )
            with process.stdin:
                os.read(process.stdout.fileno(), 1)
                placeholder = psutil.Process(process.pid).children(recursive=True)[-1]
                socket.send_fds(server, [json.dumps([placeholder.pid, arguments]).encode()], options["pass_fds"])
                if server.recv(1) == b"\0":
                    return process
            with process:  # Linux before 5.8 cannot join several namespaces at once.
                process.kill()
        return subprocess.Popen(command, **options)

    def _server(self, role, mode, path):
        if (role, mode, path) not in self._servers:
            scratch = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="headroom-forkserver-")))
            (scratch / "tmp").mkdir()
            ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
            with theirs:
                options = {"stdin": theirs, "cwd": scratch, "env": confinement.environment(scratch, gpu=False)}
                self.enter_context(subprocess.Popen([sys.executable, "-P", __file__, role, mode], **options))
            self._servers[role, mode, path] = self.enter_context(ours)  # Closing it ends the server.
        return self._servers[role, mode, path]


def _serve(role, mode):
    if mode == "interpret":
        os.environ["TRITON_INTERPRET"] = "1"
    if mode in ("interpret", "compile"):  # Triton hashes its own library before it first compiles.
        import_module("triton.runtime.cache").triton_key()
    import_module(role.partition(":")[0] if ":" in role else f"runner.child.{role}")
    for name in [name for name in sys.modules if name.startswith(("runner.child", "runner.ladder"))]:
        del sys.modules[name]  # These note the working directory, so each fork imports them again.
    gc.freeze()
    requests = socket.socket(fileno=0)
    while (request := socket.recv_fds(requests, 4096, 1))[0]:
        (placeholder, arguments), [connection] = json.loads(request[0]), request[1]
        status = _wait(_fork(_join, psutil.Process(placeholder), arguments, connection))
        os.close(connection)
        requests.send(bytes([status]))


def _join(placeholder, arguments, connection):
    environment, folder = placeholder.environ(), placeholder.cwd()
    status, output = (os.open(f"/proc/{placeholder.pid}/fd/{number}", os.O_WRONLY) for number in (0, 1))
    libc = ctypes.CDLL(None)
    if (
        libc.setns(os.pidfd_open(placeholder.pid), _NAMESPACES)
        or libc.capset((ctypes.c_uint32 * 2)(_CAPABILITIES_VERSION_3, 0), (ctypes.c_uint32 * 6)())
        or libc.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    ):
        raise OSError("cannot join the sandbox")
    os.setsid()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = None
    for number, descriptor in enumerate([os.open(os.devnull, os.O_RDONLY), output, output]):
        os.dup2(descriptor, number)
    # Forked twice, it is adopted by the sandbox's first process, where the supervisor finds, pauses and limits it.
    _wait(_fork(_fork, _report, status, arguments, connection))


def _report(status, arguments, connection):
    child = _fork(_run, *arguments, connection)
    os.close(connection)
    os.write(status, b"%d\n" % _wait(child))


def _run(role, mode, _, memory, connection):
    sys.argv[1:] = role, mode, str(connection), memory
    runpy.run_module("runner.child", run_name="__main__", alter_sys=True)


def _fork(function, *arguments):
    if pid := os.fork():
        return pid
    try:
        function(*arguments)
    except SystemExit as stop:
        os._exit(stop.code if isinstance(stop.code, int) else stop.code is not None)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def _wait(pid):
    """The exit status, with a signal told as bubblewrap tells it."""
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    _serve(*sys.argv[1:])
    os._exit(0)  # Taking torch down would only hold up the end of the tests.
