"""Follows an operator's data through one call, so that every other tensor can be told to be bookkeeping.

Data are the activations, weights and caches, their copies, and what a kernel writes. Bookkeeping is the remaining
arguments, such as lengths and temperatures, and whatever is made without data. Views share their storage's state.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from kernels.spec import Spec

_INDEX_DTYPES = (torch.int32, torch.int64, torch.bool)
_WRITTEN = "what a kernel wrote"
_UNKNOWN = "a tensor from outside the call"


@dataclass(frozen=True)
class _Bookkeeping:
    tensor: Tensor
    """It is kept alive, so that no other tensor gets its address."""
    checksum: Tensor | None
    """This reveals a write by a launch whose arguments cannot be seen, as in C and CUDA."""
    is_blank: bool
    """True if it was only allocated and filled, as a kernel's outputs are."""


class DataFlow:
    def __init__(self, spec: Spec, arguments: Mapping[str, Tensor], *, trusts_integers: bool = False) -> None:
        """With `trusts_integers`, the integers that a kernel writes stay bookkeeping, whatever it was given."""
        self._trusts_integers = trusts_integers
        self._data: dict[int, str] = {}
        """Names the source of the data in each storage."""
        self._bookkeeping: dict[int, _Bookkeeping] = {}
        self._has_unseen_writes = False
        self.exported = ""
        """The source of any data that NumPy was given, from where it could come back as a new tensor."""
        for name, tensor in arguments.items():
            self.mark(tensor, "" if _is_bookkeeping_argument(spec, name, tensor) else name)

    def source(self, tensors: Sequence[Tensor]) -> str:
        """Name the data in the first of these tensors that holds any, or return "" if all are bookkeeping."""
        held = {_address(tensor): tensor for tensor in tensors if tensor.numel() and not tensor.is_meta}
        for address, tensor in held.items():
            if address in self._data:
                return self._data[address]
            # Integers from before the call, such as a cached `arange`, cannot depend on its data.
            if address not in self._bookkeeping and (self._has_unseen_writes or tensor.dtype not in _INDEX_DTYPES):
                return _UNKNOWN
        for address, tensor in held.items():
            if address not in self._bookkeeping:
                self.mark(tensor, "")
            elif self._was_written(self._bookkeeping[address], tensor.dtype):
                self.mark(tensor, _WRITTEN)
                return _WRITTEN
        return ""

    def mark(self, tensor: Tensor, source: str, *, is_blank: bool = False) -> None:
        """Note that a tensor now holds data from `source`, or bookkeeping if that is empty."""
        if tensor.numel() and not tensor.is_meta:
            address = _address(tensor)
            self._data.pop(address, None)
            self._bookkeeping.pop(address, None)
            if source:
                self._data[address] = source
            else:
                self._bookkeeping[address] = _Bookkeeping(tensor, _checksum(tensor), is_blank)

    def is_blank(self, tensor: Tensor) -> bool:
        return _address(tensor) in self._bookkeeping and self._bookkeeping[_address(tensor)].is_blank

    def launched(self, tensors: Sequence[Tensor], *, with_data: bool) -> None:
        """Note a launch on these tensors. Its likely outputs become data at once, as it may have been held back."""
        self._has_unseen_writes |= not tensors
        for tensor in tensors:
            if not with_data and tensor.dtype in _INDEX_DTYPES:
                self.mark(tensor, "")
            elif self.is_blank(tensor) or _address(tensor) not in self._data.keys() | self._bookkeeping.keys():
                self.mark(tensor, _WRITTEN)

    def _was_written(self, known: _Bookkeeping, dtype: torch.dtype) -> bool:
        if known.checksum is None or (self._trusts_integers and dtype in _INDEX_DTYPES):
            return False
        now = _checksum(known.tensor)
        return now is not None and bool(now != known.checksum)


def _is_bookkeeping_argument(spec: Spec, name: str, tensor: Tensor) -> bool:
    """Go by the spec. An author's own operator has none that tells, and integers may be its data."""
    if spec.tensors:
        return name not in spec.tensors
    return name != "input0" and tensor.dim() <= 1 and tensor.dtype in _INDEX_DTYPES


def _address(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def _checksum(tensor: Tensor) -> Tensor | None:
    """Sum the bits of a tensor's whole storage. While a graph is captured, nothing runs and nothing can be read."""
    if tensor.is_cuda and torch.cuda.is_current_stream_capturing():
        return None
    octets = torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(tensor.untyped_storage())
    words, rest = octets.tensor_split([len(octets) // 8 * 8])
    return words.view(torch.int64).sum() + rest.sum()
