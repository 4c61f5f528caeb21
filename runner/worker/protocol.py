"""The messages between a runner and the portal, besides evidence and surveys."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Annotated

from pydantic import Field

from kernels.checked import CheckedRange
from kernels.engine_flags import permission
from kernels.gpu_info import GpuInfo
from kernels.heads import Head
from kernels.validation import FailFastModel
from runner.ladder.rungs import LADDER
from runner.results.evidence import Evidence
from runner.results.ladder import Ladder, Rung
from runner.system.records import Text

VERSION = 5
"""Raise it when a runner or a portal of the previous version would misread a message, a head or a target."""
VERSION_HEADER = "Headroom-Protocol"
"""Every request and every answer carries its sender's version here. Version 1 sent no such header."""

LEASE_SECONDS = 90
HEARTBEAT_SECONDS = 2
POLL_SECONDS = 10
"""An idle runner asks for a job this often, in case a task was lost. That also tells the portal that it is alive."""

BROKER_TIMEOUTS = {"socket_connect_timeout": 2, "socket_timeout": 5, "socket_keepalive": True}
"""By default kombu waits for ever on a Redis that has stopped answering."""

TIMING = "rungs:timed"
NVCC = "tool:nvcc"
VLLM_ENGINE = "kernel-engine:vllm"
ENGINE_FLAG = "engine-flag:"

Tag = Annotated[str, Field(pattern=r"^[!-~]{1,200}$")]
Ticket = Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]


def version_problem(*, runner: str, portal: str) -> str:
    """Say which side to upgrade, given the header that each sent. Returns "" if the versions are the same."""
    of_runner, of_portal = (int(each) if each.isdecimal() and len(each) < 10 else 1 for each in (runner, portal))
    if of_runner == of_portal:
        return ""
    older, newer = ("runner", "portal") if of_runner < of_portal else ("portal", "runner")
    advice = f"Upgrade the {older} to the {newer}'s release."
    return f"The runner speaks protocol {of_runner} and the portal {of_portal}. {advice}"


def engine_tags(engine: str, device: str) -> set[str]:
    """Return the tags of a runner whose added engine serves on `device`. Builds for "cuda" and "cpu" differ."""
    return {f"kernel-engine:{engine}", f"kernel-engine:{engine}:{device}"}


def flag_tags(flags: Iterable[str]) -> set[str]:
    """Return the tags of a runner whose owner allows these flags of the engine."""
    return {ENGINE_FLAG + permission(flag) for flag in flags}


class Capabilities(FailFastModel):
    """A runner's description of itself."""

    hardware: list[Tag] = Field(max_length=16)
    """The kinds of hardware whose jobs it can take."""
    tags: list[Tag] = Field(max_length=200)
    """Its languages, tools and engines. It gets only jobs that need no others."""
    own_code_only: bool = False
    """True if it has no sandbox, and so takes only the shipped examples and what administrators submit."""
    machine: dict[Tag, Text] = Field({}, max_length=50)
    """Its devices and toolchain, for display."""
    gpu: GpuInfo | None = None
    ladder: Ladder = LADDER
    """The rungs that it runs. It gets no job from a portal that has other rungs, or another version of them."""
    problem: Text = ""
    """The reason why it can take no job for now, if there is one."""


class Offer(FailFastModel):
    """An attempt that a runner may make, and the arguments of its Celery task. Only a claim reserves it."""

    job: int
    number: int
    """Counts the job's attempts from 1, so that an old task cannot begin a later one."""

    @property
    def task_id(self) -> str:
        return f"job-{self.job}-{self.number}"


class Claim(Capabilities):
    """A runner's request to begin an attempt."""

    ticket: Ticket
    """An idempotency key: a claim whose answer was lost can be sent again, and gets the same attempt."""
    offer: Offer | None = None
    """The attempt that is meant. Without one, it is whichever is next for this runner."""


class Registration(FailFastModel):
    name: str
    queue: str
    """The Celery queue on which this runner gets its tasks."""


class Assignment(FailFastModel):
    attempt: int
    files: dict[str, str]
    """The submission. It is empty for a survey of the head."""
    head: Head
    first_rung: Rung
    last_rung: Rung = LADDER.rungs[-1]
    checked: CheckedRange | None = None
    """How far an earlier job checked the submission, if this one runs only the timed rungs."""
    served_before: list[Evidence] = []
    """The evidence of `serving` that this job's will pool with, if its setup is the same."""
    hardware: str
    """The kind of hardware that the job is for. A GPU target also has a job for a CPU."""
    seed: int | None = None
    """Set if the cases of an earlier attempt are to be tried again."""


class Heartbeat(FailFastModel):
    doing: str = Field("", max_length=200)


class Cause(StrEnum):
    """Why a runner has stopped working on an attempt."""

    EXITED = "exited"
    """Its process is gone. An attempt that has not ended by now has crashed."""
    TIMED_OUT = "timed_out"
    REVOKED = "revoked"
    LEAVING = "leaving"
    """The runner is shutting down."""


class Release(FailFastModel):
    """Tells the portal that the runner has stopped working on whatever it got for this ticket."""

    ticket: Ticket
    cause: Cause = Cause.EXITED
