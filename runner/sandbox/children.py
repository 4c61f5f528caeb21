"""Keeps track of one job's sandboxed processes and temporary folders, so that they all end with the job."""

import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from runner.sandbox.limits import Limits
from runner.sandbox.messages import Mode
from runner.sandbox.process import Child, Python


class Children:
    def __init__(self, device: str, cache: Path | None = None) -> None:
        """Compiled code is thrown away when the job ends, unless a `cache` folder is given."""
        self.device, self.cache, self._limits = device, cache, Limits()
        self._started: list[Child] = []
        self._folders = ExitStack()

    def spawn(
        self,
        role: str,
        mode: Mode = Mode.NATIVE,
        *,
        readable: Sequence[Path] = (),
        compiles: bool = False,
        under: Sequence[str] = (),
        writable: Path | None = None,
        limits: Limits | None = None,
        python: Python | None = None,
    ) -> Child:
        """Start a child that runs the module `runner.child.<role>`.

        Only a child that loads the kernel may set `compiles`, which shares the job's cache of compiled code with it.
        Any other may be given a `writable` folder.
        """
        if self.cache is None:
            self.cache = self.folder()
        cache, gpu = self.cache if compiles else writable, self.device == "cuda"
        limits = limits or self._limits
        self._started.append(
            Child(role, mode, gpu=gpu, limits=limits, readable=readable, cache=cache, under=under, python=python)
        )
        return self._started[-1]

    def folder(self) -> Path:
        """Create a temporary folder that is deleted when the job ends."""
        folder = tempfile.TemporaryDirectory(prefix="headroom-", ignore_cleanup_errors=True)
        return Path(self._folders.enter_context(folder)).resolve()

    def end(self, *keep: Child) -> None:
        """Kill every child except those in `keep`."""
        for child in self._started:
            if child not in keep:
                child.close()

    def close(self) -> None:
        self.end()
        self._folders.close()
