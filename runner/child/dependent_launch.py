"""Writes inputs late, as a model's previous kernel does under programmatic dependent launch."""

from collections.abc import Mapping
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait, globaltimer

_DELAY_NANOSECONDS = 50_000_000
"""The writes wait this long, so that the host has launched the kernel under test by then."""
_PROGRAMS = 8
"""The copy uses few programs, so that the kernel under test can run beside it."""


def write_late(values: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return copies that hold NaN, or zero, until a slow kernel has filled them. The next launch may start at once."""
    copies = {
        name: torch.full_like(each, torch.nan if each.is_floating_point() else 0) for name, each in values.items()
    }
    for number, name in enumerate(values):
        source, copy = (each[name].view(-1).view(torch.uint8) for each in (values, copies))
        _copy_late[(_PROGRAMS,)](source, copy, len(source), _DELAY_NANOSECONDS * (number == 0), launch_pdl=True)
    return copies


def _copy(source, copy, size, delay):  # type: ignore[no-untyped-def]  # Triton reads annotations as its own types.
    gdc_launch_dependents()
    gdc_wait()
    start = globaltimer()
    while globaltimer() - start < delay:
        pass
    for first in range(tl.program_id(0).to(tl.int64) * 8192, size, tl.num_programs(0) * 8192):
        at = first + tl.arange(0, 8192)
        tl.store(copy + at, tl.load(source + at, at < size), at < size)


_copy_late: Any = triton.jit(_copy, do_not_specialize=["size", "delay"])
