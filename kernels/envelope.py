"""Defines the envelope, which is the set of calls that a kernel promises to get right."""

import re
from collections.abc import Mapping
from math import lcm
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from kernels.validation import FailFastModel
from kernels.variants import Variants

LARGEST_DIM = 2**31 - 1
LAYOUTS = ("contiguous", "rows", "strided")
"""Each layout admits everything that the one before it does."""

_DTYPE_SPELLINGS = {"bf16": "bfloat16", "fp16": "float16", "half": "float16", "fp32": "float32"}


def fold(value: object) -> object:
    """Trim a keyword and put it in lower case, so that it may be written in any case."""
    return value.strip().lower() if isinstance(value, str) else value


def _dtype(value: object) -> object:
    name = str(fold(value)).removeprefix("torch.")
    return _DTYPE_SPELLINGS.get(name, name)


def _architecture(value: object) -> object:
    return re.sub(r"^sm(?=\d)", "sm_", str(fold(value)))


Dtype = Annotated[Literal["bfloat16", "float16", "float32"], BeforeValidator(_dtype)]
Layout = Annotated[Literal["contiguous", "rows", "strided"], BeforeValidator(fold)]
Architecture = Annotated[str, BeforeValidator(_architecture), Field(min_length=1, max_length=32)]
Size = Annotated[int, Field(ge=1, le=LARGEST_DIM)]
_EACH_ONCE = AfterValidator(lambda words: tuple(dict.fromkeys(words)))
"""Every case is held against these lists, so a word that is repeated must cost nothing."""


class Section(FailFastModel):
    """A table of `kernel.toml`. An unknown key is an error: a misspelt promise must not be dropped."""

    model_config = ConfigDict(frozen=True, extra="forbid", str_strip_whitespace=True, allow_inf_nan=False)


class Limits(Section):
    """Limits the sizes that one dimension may take."""

    min: Annotated[int, Field(ge=0, le=LARGEST_DIM)] = 0
    max: Size = LARGEST_DIM
    multiple_of: Size = 1
    one_of: Annotated[tuple[Size, ...], Field(max_length=64)] = ()

    @model_validator(mode="after")
    def _admits_something(self) -> Self:
        if not self.admits(self.nearest(1)):
            raise ValueError("no size meets all of these limits")
        return self

    def admits(self, size: int) -> bool:
        listed = not self.one_of or size in self.one_of
        return listed and self.min <= size <= self.max and size % self.multiple_of == 0

    def nearest(self, size: int, step: int = 1) -> int:
        """Return the positive multiple of `step` within the limits that is closest to `size`."""
        step = lcm(step, self.multiple_of)
        below = min(max(size, self.min), self.max) // step * step
        candidates = self.one_of or (below, below + step)
        admitted = [near for near in candidates if near and near % step == 0 and self.admits(near)]
        return min(admitted, key=lambda near: abs(near - size), default=size)


class Envelope(Section):
    dtypes: Annotated[tuple[Dtype, ...], _EACH_ONCE] = Field(min_length=1)
    layouts: Annotated[tuple[Layout, ...], _EACH_ONCE] = Field(min_length=1)
    hardware: Annotated[tuple[Architecture, ...], _EACH_ONCE] = Field(min_length=1)
    deterministic: bool = False
    aligned: bool = False
    """Set if each tensor, and each row of a view, must begin at a multiple of 16 bytes."""
    mutates: Annotated[tuple[str, ...], _EACH_ONCE] = ()
    takes_out: bool = False
    without: Annotated[tuple[Annotated[str, BeforeValidator(fold)], ...], _EACH_ONCE] = ()
    """The operator's features that the kernel lacks. It is never given a call that uses one."""
    fallback: str = Field("", max_length=500)
    dims: dict[Annotated[str, BeforeValidator(fold)], Limits] = {}
    variants: Variants = Variants()
    scalars: dict[Annotated[str, BeforeValidator(fold)], float] = Field({}, exclude_if=lambda given: not given)
    """The only value of each of these arguments, such as an `eps` that is compiled in."""

    def limits(self, dim: str) -> Limits:
        return self.dims.get(dim, _UNLIMITED)

    def covers(self, dims: Mapping[str, int], dtype: str, layout: str = "contiguous") -> bool:
        return (
            dtype in self.dtypes
            and LAYOUTS.index(layout) <= max(map(LAYOUTS.index, self.layouts))
            and all(self.limits(dim).admits(size) for dim, size in dims.items())
        )


_UNLIMITED = Limits()
