"""A head's wheel, imported from the folder that it was installed in."""

import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import torch


class Installed:
    def __init__(self, folder: Path, module: str) -> None:
        sys.path.append(str(folder))
        self._package, self._head = import_module(module), import_module(f"{module}.head")
        self.kernels: list[Any] = self._head.KERNELS
        """The dispatcher's, oldest first."""
        self.fp8: Any = import_module(f"{module}.transformers.fp8")

    def load(self, kernel: Any, device: str) -> None:
        """Build and import it now. Left to its first call, a failure would be only a fallback."""
        if not callable(found := kernel._load_for(torch.device(device))):
            raise ImportError(f"the wheel cannot load its {kernel.operator} kernel: {found.text}")

    def patch(self, model: Any) -> None:
        self._package.patch(model)

    def seats(self, kernels: Sequence[Any] | None = None) -> Any:
        """A dispatcher, by default for all the kernels."""
        return self._package.Seats(self.kernels if kernels is None else kernels)

    def patch_with(self, model: Any, seats: Any) -> None:
        """As `patch`, with something wrapped round the dispatcher."""
        patching = import_module(f"{self._package.__name__}.transformers.patching")
        patching.Patch(model, self._head.NAME, seats, self._head.BLOCK_TOKENS)
