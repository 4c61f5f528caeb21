"""The breakdown of a step's time by phase, operator and kernel, which a survey and a profile both give.

Fields may be added with defaults; anything else needs a new `format`.
"""

from typing import Annotated, Literal, get_args

from pydantic import ConfigDict, Field

from runner.results.ceiling import Interval, ceiling
from runner.results.evidence import Bound, Engine, Environment, Roofline
from runner.system.records import Record, Text

Part = Literal["ingress", "scheduling", "metadata", "transfers", "kernels", "gaps", "retirement"]
PARTS: tuple[Part, ...] = get_args(Part)

Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Phase(Record):
    name: Text
    """The name is "prefill", "decode", or "all" where the two cannot be told apart."""
    steps: int | None = None
    seconds: dict[Part, Amount]
    """The critical path: each instant counts once, so these add up to the wall time. A part left out is unknown."""
    overlapped: dict[Part, Amount] = {}
    """The time that ran beside something else, and so cost nothing."""


class KernelTime(Record):
    name: Text
    operator: Text | None
    calls: int
    total_us: Amount
    split_us: dict[Text, Amount] = {}
    """The kernel's time by operator, where its calls served several."""
    waiting_us: Amount = 0
    """The part of its total in which it had been launched early, and the kernel before it was still running."""
    distance: Amount | None = None
    """Its time over its time at the GPU's peak, where the profile says."""
    bound: Bound | None = None
    is_assigned: bool = False
    """Set if a person chose its operator."""

    @property
    def working_us(self) -> float:
        return max(self.total_us - self.waiting_us, 0)

    @property
    def us_by_operator(self) -> dict[str | None, float]:
        """Its working time for each operator or family, and under None for neither."""
        if not (self.split_us and self.total_us):
            return {self.operator: self.working_us}
        parts: dict[str | None, float] = dict(self.split_us.items())
        if (rest := self.total_us - sum(parts.values())) > 0.01:  # Less is the parts' rounding.
            parts[None] = rest
        return {label: us * self.working_us / self.total_us for label, us in parts.items()}


class OperatorShare(Record):
    operator: Text
    share: Interval
    method: Literal["removal", "doubling", "profile"]
    """A share from a profile is time on the device. Only the other two give `f`."""
    calls: int
    distance: Amount | None = None
    """The operator's time over its time at the roofline, which is the largest local speedup there can be."""
    bound: Bound | None = None
    is_kernel: bool = False
    """Set if `operator` is the name of one of the engine's kernels, for which there is no contract."""
    is_assigned: bool = False
    """Set if a person's assignment of kernels changed this row."""

    @property
    def ceiling(self) -> float:
        """The gain from reaching the roofline or, where that is unknown, from taking no time at all."""
        return ceiling(min(self.share.value, 0.999), max(self.distance, 1) if self.distance else float("inf"))


class StepBreakdown(Record):
    format: Literal[1] = 1
    source: Literal["survey", "kineto", "nsys", "ncu"]
    device: Text = ""
    engine: Engine | None = None
    """The engine that a survey served. Surveys of Headroom's former decoder have none."""
    phases: list[Phase]
    operators: list[OperatorShare]
    kernel_us: Amount = 0
    """The summed time of the GPU's kernels. Here, kernels that overlap each count in full."""
    kernels: list[KernelTime] = []
    """The kernels, with the largest total first."""
    notes: list[Text] = []
    """Sentences on what this source cannot show, and on what was assumed."""
    roofline: Roofline | None = None
    tokens_per_second: Amount | None = None
    compile_gain: Interval | None = None
    """The gain of the head with the engine's torch.compile over the head without it."""
    longest_gap_us: Amount = 0
    missing_fraction: Amount = 0
    """The fraction of kernel time that a filtered report shows to be missing from it."""

    @property
    def has_timeline(self) -> bool:
        return any("gaps" in phase.seconds for phase in self.phases)

    @property
    def seconds(self) -> float:
        return sum(sum(phase.seconds.values()) for phase in self.phases)

    @property
    def busy_fraction(self) -> float:
        """The fraction of the time in which a kernel runs."""
        return sum(phase.seconds.get("kernels", 0) for phase in self.phases) / self.seconds

    @property
    def working_us(self) -> float:
        return sum(kernel.working_us for kernel in self.kernels)

    @property
    def us_by_operator(self) -> dict[str | None, float]:
        totals: dict[str | None, float] = {}
        for kernel in self.kernels:
            for label, us in kernel.us_by_operator.items():
                totals[label] = totals.get(label, 0) + us
        return totals

    @property
    def kernels_by_work(self) -> list[KernelTime]:
        return sorted(self.kernels, key=lambda kernel: -kernel.working_us)


class Survey(Record):
    """A runner's measurement of a head."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    format: Literal[1] = 1
    head: str
    seconds: Amount
    environment: Environment
    breakdown: StepBreakdown | None = Field(default=None, validation_alias="account", serialization_alias="account")
    problem: Text = ""
    """The reason why there is no breakdown, if there is none. The attempt is then invalid."""
    samples: dict[str, list[float]] = {}
    """Raw samples, by a name that gives their unit."""
