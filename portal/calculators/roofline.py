"""Finds a GPU's roofs, each with its source, and places one call under them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from kernels.gpus import NARROW_FORMATS, Gpu, gpus
from kernels.spec import Dims, Shape, Spec
from kernels.targets import Target
from runner.results.evidence import Roofline

GIVEN = "as you gave it"


@dataclass(frozen=True)
class Roofs:
    gpu: Gpu
    dtype: str
    """The format in which the products run."""
    roofline: Roofline
    bandwidth_from: str
    flops_from: str
    launch_from: str
    tflops: dict[str, float]
    """The rate of each format that the GPU multiplies."""

    def but(self, bandwidth_gb_s: float | None, tflops: float | None) -> "Roofs":
        """Return these roofs with those that somebody measured on their own machine, such as a review's."""
        roofs, line = self, self.roofline.model_dump()
        if bandwidth_gb_s:
            roofs, line["bytes_per_second"] = replace(roofs, bandwidth_from=GIVEN), bandwidth_gb_s * 1e9
        if tflops:
            roofs, line["flops_per_second"] = replace(roofs, flops_from=GIVEN), tflops * 1e12
        return replace(roofs, roofline=Roofline(**line))

    @property
    def are_given(self) -> bool:
        return self.bandwidth_from == self.flops_from == GIVEN

    @property
    def ridge(self) -> float:
        """The FLOPs a byte above which compute sets the floor."""
        return self.roofline.flops_per_second / self.roofline.bytes_per_second

    @property
    def published(self) -> dict[str, float | None]:
        """The GPU's dense TFLOP/s in 16 bits and in each narrower format, or None for one that it must widen."""
        return {name: self.gpu.tflops.get(name) for name in ("bfloat16", *NARROW_FORMATS.values())}


def roofs_of(gpu: Gpu, dtype: str, operands: str = "", *, measured: bool, launch_us: float | None = None) -> Roofs:
    """Return a GPU's roofs, from its data sheet where they were not measured.

    `operands` is the narrow format of both sides of the products, if they have one. A data sheet gives no launch time,
    so an unmeasured GPU borrows that of another.
    """
    dtype = operands if operands in gpu.tflops else dtype
    bandwidth, bandwidth_from = gpu.bandwidth_gb_s, "data sheet"
    rates = {name: (tflops, bandwidth_from) for name, tflops in gpu.tflops.items()}
    if measured and (ours := gpu.measured):
        bandwidth, bandwidth_from = ours.bandwidth_gb_s, f"measured on an {ours.device}"
        # As in a review, the tensor cores' other rates follow from the one that was measured.
        for times, name in ({1: "float16"} | NARROW_FORMATS).items():
            if name in rates:
                rates[name] = times * ours.tflops["bfloat16"], f"{times}× the bfloat16 rate {bandwidth_from}"
        rates |= {name: (tflops, bandwidth_from) for name, tflops in ours.tflops.items()}
    tflops, flops_from = rates[dtype]
    if operands not in ("", dtype):
        flops_from += f"; it has no {operands.upper()} tensor cores"
    launch_from = GIVEN
    if launch_us is None:
        timed = gpu.measured or next(other.measured for other in gpus().values() if other.measured)
        launch_us = timed.launch_us
        launch_from = f"{'measured on' if gpu.measured else 'not known for this GPU; borrowed from'} an {timed.device}"
    line = Roofline(bytes_per_second=bandwidth * 1e9, flops_per_second=tflops * 1e12, launch_seconds=launch_us / 1e6)
    by_format = {name: rate for name, (rate, _) in rates.items()}
    return Roofs(gpu, dtype, line, bandwidth_from, flops_from, launch_from, by_format)


@dataclass(frozen=True)
class Call:
    spec: Spec
    dims: Dims
    dtype: str
    roofs: Roofs
    request_tokens: int | None = None
    seconds: float | None = None
    """The call's time, as its author measured it."""

    @property
    def work(self) -> tuple[int, int]:
        """The bytes that the call moves, and its FLOPs."""
        longest = self.dims.get("context", self.dims["tokens"])
        return self.spec.work(self.dims, self.dtype, self.request_tokens or longest)

    @property
    def intensity(self) -> float:
        return self.work[1] / self.work[0]

    @property
    def floor(self) -> float:
        return self.roofs.roofline.floor(*self.work)[0]

    @property
    def bound(self) -> str:
        return self.roofs.roofline.floor(*self.work)[1]

    @property
    def memory_seconds(self) -> float:
        return self.work[0] / self.roofs.roofline.bytes_per_second

    @property
    def compute_seconds(self) -> float:
        return self.work[1] / self.roofs.roofline.flops_per_second

    @property
    def over_floor(self) -> float | None:
        """The largest local speedup that is left."""
        return self.seconds and self.seconds / self.floor

    @property
    def fits_l2(self) -> bool:
        return self.work[0] <= self.roofs.gpu.l2_mib * 2**20


@dataclass(frozen=True)
class Preset:
    target: Target
    phase: str
    shape: Shape
    query: dict[str, object]


def presets(spec: Spec, targets: Iterable[Target]) -> Iterator[Preset]:
    """Yield the shapes at which the single-GPU targets call an operator."""
    for target in targets:
        if target.hardware.is_gpu and target.ranks == 1 and spec.has_seat(target):
            for step in target.workload.steps:
                for shape in spec.step(target, step):
                    query = query_for(spec, target, shape.dims)
                    yield Preset(target, "prefill" if step.is_prefill else "decode", shape, query)


def query_for(spec: Spec, target: Target, dims: Dims) -> dict[str, object]:
    """Return the calculator's inputs for one of a target's calls. They are empty if it cannot count that call."""
    if spec.transport or (spec.counts_only_16_bits and target.dtype == "float32"):
        return {}
    query: dict[str, object] = {"operator": spec.name, **dims, "dtype": target.dtype}
    if spec.request_tokens_help:
        query["request_tokens"] = min(target.workload.request_tokens_at(dims), dims.get("context", dims["tokens"]))
    if key := next((key for key, gpu in gpus().items() if gpu.kind == target.hardware.kind), None):
        query["gpu"] = key
    return query
