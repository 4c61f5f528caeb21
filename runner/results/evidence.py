"""The record that a rung leaves. Fields may be added with defaults; anything else needs a new `format`."""

import re
from enum import StrEnum
from itertools import accumulate, pairwise
from math import hypot
from typing import Annotated, Any, Literal, Self

from pydantic import Field, FiniteFloat, computed_field, model_validator

from kernels.checked import CheckedRange
from kernels.envelope import Envelope
from kernels.envelope_text import as_toml
from kernels.spec import Spec
from kernels.targets import TARGETS, Hardware
from runner.results import luck
from runner.results.ceiling import Interval, Paired, share_by
from runner.results.ladder import FIRST_LADDER, Ladder, Rung
from runner.results.latency import Replay
from runner.system.errors import Failure, Rejection
from runner.system.records import Record, Text

FileName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]{1,100}$")]
MAX_FILE_CHARACTERS = 2**20
_LIBRARY_ONLY_PROBLEM = "Library code computes the result, and no kernel of the submission's own is launched."
"""Records from before `Failure.is_library_only` said the same with this sentence."""
_STOOD_IN = "No cases of Headroom's own: the owner's test command, which passed at parity, stands in."
"""Records from before `Outcome.is_waived` had this summary, and the status `pass`."""

_FORMER_WORD = re.compile(r"\b([Tt]he|earlier|this) head\b(?! (?:dim|size))")
"""Matches what older summaries call the baseline."""
_FORMER_COLUMN = re.compile(r"^Head\b(?! (?:dim|size))")


def _reworded(text: str) -> str:
    return _FORMER_WORD.sub(r"\1 baseline", text)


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

    @property
    def reworded(self) -> "Table":
        """Return the table with "baseline" where an older record says "head"."""
        columns = [_reworded(_FORMER_COLUMN.sub("Baseline", each)) for each in self.columns]
        rows = [["the baseline" if cell == "the head" else cell for cell in row] for row in self.rows]
        return self.model_copy(update={"columns": columns, "rows": rows})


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

    def for_operator(self, spec: Spec, hardware: Hardware) -> Self:
        """Raise the 16-bit rate for an operator that multiplies in FP8, if the hardware does."""
        rate = self.flops_per_second * (spec.flop_rate if hardware.has_fp8 else 1)
        return self.model_copy(update={"flops_per_second": rate})


class TimedCall(Record):
    """One shape at which the microbenchmark timed an operator."""

    label: Text
    dims: dict[Text, int]
    seconds: dict[Text, float]
    """The median time of a call, by side."""
    cache: Literal["cold", "warm", ""]
    """Says if the inputs came from memory or fitted the cache. It is empty where that was not recorded."""


class Contribution(Record):
    """What one kernel of a change does to a block. Its times are fractions of the head's block."""

    operator: Text
    """Empty for the rest: the gaps, and whatever else differs between the two sides."""
    before: FiniteFloat
    after: FiniteFloat

    @property
    def saved(self) -> float:
        return self.before - self.after

    @property
    def speedup(self) -> float | None:
        return self.before / self.after if self.operator and min(self.before, self.after) > 0 else None

    @property
    def cells(self) -> tuple[str, ...]:
        """Return its row under `CONTRIBUTION_COLUMNS`."""
        speedup = f"{self.speedup:.2f}×" if self.speedup else "–"
        return self.operator or "the rest", f"{self.before:.1%}", f"{self.after:.1%}", speedup, f"{self.saved:.1%}"


CONTRIBUTION_COLUMNS = ("Kernel", "Baseline", "Candidate", "Speedup", "Saved")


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
    """The fraction of a gain that luck at start-up stays within, as measured for the target."""
    starts: list[Annotated[int, Field(ge=2)]] = []
    """The number of pairs from each start of the two sides. Without these, all count as from one."""
    standing: float = Field(1, gt=0)
    """The head's speed here as a fraction of the best earlier head's. `must_exceed` makes up for it."""

    @model_validator(mode="after")
    def _starts_add_up(self) -> Self:
        if self.starts and sum(self.starts) != len(self.seconds.head):
            raise ValueError("the starts must add up to the number of pairs")
        return self

    @property
    def by_start(self) -> list[Paired]:
        cuts, head, other = accumulate(self.starts, initial=0), self.seconds.head, self.seconds.other
        return [Paired(head=head[a:b], other=other[a:b]) for a, b in pairwise(cuts)] or [self.seconds]

    @property
    def noise_of_a_start(self) -> float:
        return luck.noise_given(self.start_noise, self.by_start)

    @property
    def gain(self) -> Interval:
        if not self.is_sequential:
            return self.seconds.speedup()
        if not self.starts:
            return self.seconds.sequential_speedup(self.start_noise)
        blocks, left = self.seconds.sequential_speedup(), self.noise_of_a_start * luck.left_after_averaging(self.starts)
        reach = hypot(blocks.high - blocks.value, left * blocks.value)  # The two errors are independent.
        return Interval(blocks.value, max(blocks.value - reach, 1e-9), blocks.value + reach)

    @property
    def is_missed(self) -> bool:
        return self.gain.high < self.must_exceed

    @property
    def is_clear(self) -> bool:
        gain = self.gain
        return not gain.low <= self.must_exceed <= gain.high


class Engine(Record):
    """The stock engine that served both sides of a timing."""

    name: Text
    """The engine's name, as targets spell it."""
    version: Text
    settings: Text = ""
    """The way that it ran, such as "torch.compile, CUDA graphs and FLASH_ATTN"."""
    missing: list[Text] = []
    """The libraries that a usual installation has, and this one lacks."""
    libraries: dict[Text, Text] = {}
    """The versions of the libraries in its environment that set its speed."""


class EnvelopeProposal(Record):
    """A narrower envelope, in which a kernel that failed a check was then run again and passed."""

    envelope: Envelope
    left_out: list[Text]
    """The failing cases that led to it."""
    through: Text
    """The last rung that was run with it."""
    is_interpreted: bool = False

    @computed_field  # type: ignore[prop-decorator]
    @property
    def toml(self) -> str:
        return as_toml(self.envelope)

    def __str__(self) -> str:
        where = ", as far as Triton's interpreter can tell" * self.is_interpreted
        return (
            f"With this envelope it passes through {self.through}{where}, and keeps every call that the target serves."
        )


class Outcome(Record):
    """The result of one rung, with its measurements."""

    status: Status
    summary: Text
    failure: Failure | None = None
    proposal: EnvelopeProposal | None = None
    is_waived: bool = False
    """True if the rung was skipped because a patch has no contract. That does not keep it from being eligible."""
    lacks_base: bool = False
    """True if the rung was skipped because the runner lacks a patch's base commit, or binaries that fit it."""
    unjudged: list[Text] = []
    """The checks that this machine could not make."""
    compared: int = 0
    """The number of cases inside the envelope whose values were compared with the reference."""
    cases: list[Annotated[str, Field(max_length=64)]] = []
    """The digests of the accepted fixes' cases that `boundaries` was given."""
    checked: CheckedRange | None = None
    """How far this rung's cases reached. The range of a run is the union of its rungs'."""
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
    layers_share: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    """In a slice, the device's time before the LM head over the time of a block."""
    after_layers_share: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    """The same for the LM head and all that follows it."""
    fused: list[Text] = []
    """The head's kernels in the measured region that also compute something other than the operator."""
    split_off: list[Text] = []
    """The engine's own kernels that only the candidate's side runs: its seat broke a fusion, or forced a copy."""
    contributions: list[Contribution] = []
    """For a change that was profiled on a GPU, how its kernels share `operator_seconds`."""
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
    """The end-to-end timings at several concurrencies, for drawing. Those that decide are also in `workloads`."""
    replay: Replay | None = None
    samples: dict[str, list[float]] = {}
    """Further raw samples, by a name that gives their unit."""

    @staticmethod
    def rejected(rejection: Rejection) -> "Outcome":
        failure = rejection.failure
        return Outcome(status=Status.FAIL, summary=failure.added_to(failure.problem), failure=failure)

    @property
    def specifics(self) -> str:
        return self.failure.specifics if self.failure and self.status is Status.FAIL else ""

    @property
    def statement(self) -> str:
        """Return the summary in today's words, for a page that shows the specifics apart."""
        return _reworded(self.summary.removesuffix(f" {self.specifics}"))

    @property
    def headline(self) -> str:
        """Return the summary with a failure's line or wrong value, which older summaries lack."""
        return self.failure.added_to(self.statement) if self.failure and self.specifics else self.statement

    @property
    def is_cleared(self) -> bool:
        return self.status is Status.PASS or (self.status is Status.SKIPPED and self.is_waived)

    @property
    def stops_the_run(self) -> bool:
        """True for a failure, an invalid rung, and one that was skipped for lack of a package or of a patch's base."""
        return self.status in (Status.FAIL, Status.INVALID) or self.failure is not None or self.lacks_base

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

    @model_validator(mode="before")
    @classmethod
    def _add_is_waived(cls, data: Any) -> Any:
        """Read a rung that was stored as passed, although it checked nothing, as waived."""
        is_waived = isinstance(data, dict) and (data.get("status"), data.get("summary")) == (Status.PASS, _STOOD_IN)
        return data | {"status": Status.SKIPPED, "is_waived": True} if is_waived else data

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
