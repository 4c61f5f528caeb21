"""Provides the random source from which a contract builds one case's inputs."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from random import Random

import torch
from torch import Tensor

from kernels.cases import Case
from kernels.spec import Spec
from kernels.variants import Variants

Tensors = dict[str, Tensor]


@dataclass(frozen=True)
class Draw:
    """Draws random inputs, which depend only on the seed, the case and the kind of device."""

    spec: Spec
    case: Case
    seed: int
    device: str
    variants: Variants
    ranks: int
    is_uninitialised: bool = False
    """Leave large tensors uninitialised, for a call that is only compiled."""

    def __getitem__(self, dim: str) -> int:
        return self.case.dims[dim]

    @property
    def dtype(self) -> torch.dtype:
        dtype: torch.dtype = getattr(torch, self.case.dtype)
        return dtype

    @cached_property
    def random(self) -> Random:
        return Random(self._case_seed)

    @cached_property
    def structure(self) -> Random:
        """Return the generator for choices that decide a shape, which is the same for all cases of equal sizes."""
        return Random(f"{self.seed} {self.case.dims}")

    def normal(self, like: str | Sequence[int]) -> Tensor:
        """Draw standard normal float32 values, in the given shape or in that of the named input."""
        return torch.randn(self._shape(like), generator=self._generator, device=self.device, dtype=torch.float32)

    def large(self, like: str | Sequence[int], scale: float) -> Tensor:
        """Draw normal values directly in the case's dtype, which saves memory for weights."""
        tensor = torch.empty(self._shape(like), device=self.device, dtype=self.dtype)
        return tensor if self.is_uninitialised else tensor.normal_(0, scale, generator=self._generator)

    def tensor(self, values: Sequence[object], dtype: torch.dtype) -> Tensor:
        return torch.tensor(values, dtype=dtype, device=self.device)

    def spread(self, count: int, *ends: int) -> Tensor:
        """Draw powers of two: first those with the given exponents, and then others at random between them."""
        exponents = [*ends, *self.random.choices(range(min(ends), max(ends) + 1), k=count)]
        return self.tensor([2.0**exponent for exponent in exponents[:count]], torch.float32)

    def scaled(self, tensor: Tensor, low: int, high: int) -> Tensor:
        """Multiply each row by a power of two in this range. What overflows becomes the dtype's largest number."""
        factor: Tensor | float = 2.0**high
        if low != high:
            rows = int(self.ranks > 1)
            factor = self.spread(tensor.shape[rows], low, high).view(-1, *[1] * (tensor.dim() - rows - 1))
        largest = torch.finfo(tensor.dtype).max
        return (tensor * factor).clamp_(-largest, largest).to(tensor.dtype).where(tensor.isfinite(), tensor)

    def _shape(self, like: str | Sequence[int]) -> tuple[int, ...]:
        return self.case.shape(self.spec.tensors[like]) if isinstance(like, str) else tuple(like)

    @cached_property
    def _case_seed(self) -> int:
        return zlib.crc32(f"{self.seed} {self.case}".encode())  # The CPU generator reads only 32 bits.

    @cached_property
    def _generator(self) -> torch.Generator:
        return torch.Generator(self.device).manual_seed(self._case_seed)


Values = Callable[[Draw], Tensors]
