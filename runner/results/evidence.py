"""The record that a rung leaves. Fields may be added with defaults; anything else needs a new `format`."""

from enum import StrEnum
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from kernels.targets import TARGETS
from runner.results.ceiling import Interval, Paired, share_by
from runner.results.ladder import FIRST_LADDER, Ladder, Rung
from runner.results.latency import Replay
from runner.system.errors import Failure
from runner.system.records import Record, Text

FileName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]{1,100}$")]
MAX_FILE_CHARACTERS = 2**20
_LIBRARY_ONLY_PROBLEM = "Library code computes the result, and no kernel of the submission's own is launched."
"""Records from before `Failure.is_library_only` said the same with this sentence."""


class Status(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    SKIPPED = "skipped"
    INCONCLUSIVE = "inconclusive"
    INVALID = "invalid"


class Table(Record):
    title: Text
    columns: list[Text]
    rows: list[list[Text]]


Bound = Literal["memory", "compute", "launch"]


class Roofline(Record):
    """The bandwidth, arithmetic rate and launch time that were measured on a machine."""

    bytes_per_second: float = Field(gt=0)
    flops_per_second: float = Field(gt=0)
    launch_seconds: float = Field(ge=0)
    """The least time that any call takes."""

    def floor(self, bytes_moved: float, flops: float) -> tuple[float, Bound]:
        """Return the least time for a call, and the limit that sets it."""
        floors: list[tuple[float, Bound]] = [
            (bytes_moved / self.bytes_per_second, "memory"),
            (flops / self.flops_per_second, "compute"),
            (self.launch_seconds, "launch"),
        ]
        return max(floors)


class TimedCall(Record):
    """One shape at which the microbenchmark timed an operator."""

    label: Text
    dims: dict[Text, int]
    seconds: dict[Text, float]
    """The median time of a call, by side."""
    cache: Literal["cold", "warm", ""]
    """Says if the inputs came from memory or fitted the cache. It is empty where that was not recorded."""


class WorkloadRun(Record):
    label: str
    is_guard: bool
    must_exceed: float
    """The gain that the whole interval has to lie above."""
    seconds: Paired
    concurrency: int = 0
    tokens: int = 0
    """The number of output tokens in a block."""
    is_sequential: bool = False
    """True if the run could have stopped early, so that its interval has to allow for that."""
    start_noise: float = 0

    @property
    def gain(self) -> Interval:
        return self.seconds.sequential_speedup(self.start_noise) if self.is_sequential else self.seconds.speedup()


class Engine(Record):
    """The stock engine that served both sides of a timing."""

    name: Text
    """The engine's name, as targets spell it."""
    version: Text
    settings: Text = ""
    """The way that it ran, such as "torch.compile, CUDA graphs and FLASH_ATTN"."""
    missing: list[Text] = []
    """The libraries that a usual installation has, and this one lacks."""


class Outcome(Record):
    """The result of one rung, with its measurements."""

    status: Status
    summary: Text
    failure: Failure | None = None
    unjudged: list[Text] = []
    """The checks that this machine could not make."""
    cases: list[Annotated[str, Field(max_length=64)]] = []
    """The digests of the accepted fixes' cases that `boundaries` was given."""
    tables: list[Table] = []
    files: dict[FileName, Annotated[str, Field(max_length=MAX_FILE_CHARACTERS)]] = {}
    """The compiler's output, such as PTX, by file name."""
    engine: Engine | None = None
    """The timed rungs set this. Kernels that were timed without it were served by Headroom's former decoder."""
    operator_seconds: Paired | None = None
    """The head's and the candidate's time for the operator's calls in one block. This gives `s`."""
    removal_seconds: Paired | None = None
    """The time of one block on the head, and on the head without the operator. This gives `f`."""
    doubling_seconds: Paired | None = None
    """The time of one block on the head, and with the operator run twice. This gives `f` where removal cannot."""
    is_from_profile: bool = False
    """True if `s` and `f` were read from profiles. The removal is then only a subtraction."""
    fused: list[Text] = []
    """The head's kernels in the measured region that also compute something other than the operator."""
    split_off: list[Text] = []
    """The engine's own kernels that only the candidate's side runs: its seat broke a fusion, or forced a copy."""
    everywhere_seconds: Paired | None = None
    """The removal or doubling again, now also at the shapes that the envelope leaves out."""
    calls_left: int | None = None
    """The number of calls in a block at shapes that the envelope leaves out."""
    timed_calls: list[TimedCall] = []
    roofline: Roofline | None = None
    host_busy: float | None = None
    """The fraction of a block in which the host was not waiting for the GPU. In `serving` it is the candidate's."""
    workloads: list[WorkloadRun] = []
    """The end-to-end timings of the head and the candidate. The one that is no guard gives the gain."""
    sweep: list[WorkloadRun] = []
    """The end-to-end timings at several concurrencies. These decide nothing."""
    replay: Replay | None = None
    samples: dict[str, list[float]] = {}
    """Further raw samples, by a name that gives their unit."""

    @property
    def share_method(self) -> Literal["removal", "doubling", "profile"]:
        return "profile" if self.is_from_profile else "doubling" if self.doubling_seconds else "removal"

    @property
    def share(self) -> Interval | None:
        seconds = self.removal_seconds or self.doubling_seconds
        return share_by(self.share_method, seconds) if seconds else None

    @property
    def share_everywhere(self) -> Interval | None:
        return share_by(self.share_method, self.everywhere_seconds) if self.everywhere_seconds else None

    @property
    def gain(self) -> Interval | None:
        return next((run.gain for run in self.workloads if not run.is_guard), None)


class Environment(Record):
    hardware: str
    """The kind of hardware that ran the kernel, as targets name it."""
    device: Text
    confinement: Text
    versions: dict[str, Text]


class Evidence(Outcome):
    """An outcome, with all that is needed to reproduce it."""

    format: Literal[1] = 1
    rung: Rung
    ladder: Ladder = FIRST_LADDER
    """The rungs that the run had to pass, including any that it was not asked to run."""
    submission: str
    target: str
    head: str
    seed: int
    seconds: float
    environment: Environment

    @model_validator(mode="before")
    @classmethod
    def _add_is_library_only(cls, data: Any) -> Any:
        """Give the field to a failure that was stored without it."""
        failure = data.get("failure") if isinstance(data, dict) else None
        if isinstance(failure, dict) and failure.get("problem") == _LIBRARY_ONLY_PROBLEM:
            return data | {"failure": {"is_library_only": True} | failure}
        return data

    @model_validator(mode="after")
    def _rung_is_on_the_ladder(self) -> Self:
        if self.rung not in self.ladder.rungs:
            raise ValueError(f"{self.rung} is not a rung of its ladder")
        return self

    @property
    def is_timed(self) -> bool:
        return self.rung in self.ladder.timed

    @property
    def needs_its_head(self) -> bool:
        """True if the name of a built-in target is too little to make the same cases again."""
        return bool(self.cases) or self.target not in TARGETS or self.head != TARGETS[self.target].first_head

    def reproduce(self, folder: str) -> list[str]:
        """Return the arguments of the command that makes the same cases again."""
        baseline = ["--head", f"{self.head}.json"] if self.needs_its_head else ["--target", self.target]
        return ["verify", folder, *baseline, "--seed", str(self.seed), "--through", self.rung]
