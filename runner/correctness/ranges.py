"""Works out the range of sizes that one passed case stands for."""

from collections.abc import Mapping

from torch import Tensor

from kernels import products
from kernels.cases import Case
from kernels.checked import CheckedRange
from kernels.layouts import place
from kernels.spec import Spec
from kernels.stretch import Stretch


def range_of(spec: Spec, case: Case, inputs: Mapping[str, Tensor]) -> CheckedRange:
    """Read the sizes off the tensors as the kernel got them. `inputs` are those of the case's core."""
    stretch, sizes, extents = Stretch(spec, case, inputs), dict(case.dims), {}
    for name in inputs:
        dims, shape = stretch.dims(name), stretch.shape(name)[bool(spec.transport) :]  # One rank's part.
        if case.leading is None and name not in spec.size_domain.offsets:
            sizes = dict(zip(dims, shape, strict=False)) | sizes
        if name in spec.tensors and all(shape):
            placement = place(case.arrangements.get(name, "dense"), shape)
            extents[name] = placement.extent(shape) - placement.offset
    for count, dim in spec.at_most.items():
        sizes[count] = min(int(case.scalars.get(count, spec.scalars[count][0])), sizes[dim])
    largest = {product.name: product.size(sizes) for product in products.searched(spec)}
    return CheckedRange(sizes=sizes, products=largest, extents=extents)
