"""Bounds the memory and the time that one case of the search over sizes may take, on each kind of device."""

from dataclasses import dataclass, replace
from typing import Literal

from kernels.cases import DeviceLimits

WRAPS = (2**31, 2**32)


@dataclass(frozen=True, kw_only=True)
class Budget:
    place: Literal["gpu", "cpu", "interpreter", "controls"]
    elements: int
    flops: int
    core_elements: int
    """Bounds the small call that the reference is computed for, as `core_flops` does."""
    core_flops: int
    draws: int = 0
    drawn_elements: int = 0
    wraps: tuple[int, ...] = WRAPS
    """The numbers of elements that each tensor is to pass."""

    @property
    def has_free_gaps(self) -> bool:
        """Return whether memory that holds no values is never allocated."""
        return self.place in ("cpu", "interpreter")

    @property
    def is_quick(self) -> bool:
        """Return whether single sizes go only as far as they do in Triton's interpreter."""
        return self.place in ("interpreter", "controls")

    @property
    def drawn(self) -> "Budget":
        """Return the smaller budget of a case whose sizes are drawn."""
        return replace(
            self,
            elements=self.drawn_elements,
            flops=min(self.flops, 2**36),
            core_elements=min(self.core_elements, 2**25),
            core_flops=min(self.core_flops, 2**32),
        )


GPU = Budget(
    place="gpu", elements=6 * 2**32, flops=2**46, core_elements=2**30, core_flops=2**38, draws=6, drawn_elements=2**28
)
CPU = Budget(
    place="cpu", elements=2**23, flops=2**30, core_elements=2**25, core_flops=2**28, draws=4, drawn_elements=2**21
)
INTERPRETER = Budget(
    place="interpreter",
    elements=2**22,
    flops=2**23,
    core_elements=2**24,
    core_flops=2**23,
    draws=2,
    drawn_elements=2**19,
)
CONTROLS = Budget(place="controls", elements=2**22, flops=2**27, core_elements=2**22, core_flops=2**27, wraps=(2**15,))
"""Controls are plain PyTorch, which takes whole tensors to float32. So their offsets wrap early."""


def budget_for(limits: DeviceLimits) -> Budget:
    return INTERPRETER if limits.is_interpreter else GPU if limits.far_offsets else CPU
