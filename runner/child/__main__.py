"""Answers the supervisor's requests, one at a time: `python -m runner.child ROLE MODE SOCKET MEMORY`.

ROLE is a module of this package, whose class of the same name in CamelCase handles the requests. For a handler in an
engine's folder it is `MODULE:CLASS`.
"""

import atexit
import gc
import os
import resource
import socket
import sys
from itertools import chain
from pkgutil import resolve_name

from runner.system.lifetime import die_with_parent

_MAX_FILE_BYTES = 2**30
_MAX_THREADS = 2048


def main(role: str, mode: str, descriptor: str, memory: str) -> None:
    die_with_parent()
    limits = {resource.RLIMIT_CORE: 0, resource.RLIMIT_FSIZE: _MAX_FILE_BYTES}
    if int(memory) and sys.platform == "linux":
        limits[resource.RLIMIT_DATA] = int(memory)
    if os.environ.get("HEADROOM_CONFINED"):  # Outside a user namespace this would count all of the user's threads.
        limits[resource.RLIMIT_NPROC] = _MAX_THREADS
    for kind, limit in limits.items():
        hard = resource.getrlimit(kind)[1]
        resource.setrlimit(kind, (limit if hard == resource.RLIM_INFINITY else min(limit, hard),) * 2)
    if mode == "interpret":
        os.environ["TRITON_INTERPRET"] = "1"  # Read when Triton is imported.

    gc.disable()  # Imports make many objects and little garbage. Collecting meanwhile takes a sixth of the start.
    from runner.child.errors import describe
    from runner.sandbox import messages

    connection = socket.socket(fileno=int(descriptor))
    incoming = connection.makefile("rb")
    handler_class = resolve_name(role if ":" in role else f"runner.child.{role}:{role.title().replace('_', '')}")
    gc.freeze()
    atexit.register(gc.unfreeze)  # Otherwise Triton reports its frozen bindings as leaked.
    gc.enable()
    handler = handler_class(messages.Mode(mode), lambda result: connection.sendall(messages.encode({"result": result})))
    device = getattr(handler, "large_tensors_device", "cpu")

    def answer() -> None:
        request, tensors = messages.decode(incoming.read, sys.maxsize, device)
        arguments = request["arguments"] | ({"tensors": tensors} if tensors else {})
        try:
            result = getattr(handler, request["method"])(**arguments)
            result, attached = result if isinstance(result, tuple) else (result, None)
            rest = messages.pieces({"result": result}, attached)
            first = next(rest)
        except Exception as error:
            first, rest = messages.encode({"raised": describe(error).model_dump()}), iter(())
        for piece in chain([first], rest):
            connection.sendall(piece)

    while incoming.peek(1):
        answer()
    os._exit(0)  # The engine's thread would keep the process alive.


if __name__ == "__main__":
    main(*sys.argv[1:])
