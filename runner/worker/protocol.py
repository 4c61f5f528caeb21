"""What a runner and a portal say to each other, besides evidence. Fields may be added with defaults."""

from typing import Annotated

from pydantic import BaseModel, Field

from kernels.cards import Card
from kernels.heads import Head
from runner.results.evidence import RUNGS, Rung
from runner.system.records import Text

LEASE_SECONDS = 90
HEARTBEAT_SECONDS = 2
POLL_SECONDS = 10
"""An idle runner asks for a job this often, woken or not. That is also how it is known to be alive."""

TIMING = "rungs:timed"
NVCC = "tool:nvcc"
VLLM_ENGINE = "kernel-engine:vllm"
"""It has a vLLM to seat kernels in."""
ANY_TARGET = "runner:any-target"
"""It reads targets that seat kernels in vLLM, or ask for another card than an H100. Earlier releases misread them."""

Word = Annotated[str, Field(pattern=r"^[!-~]{1,200}$")]
Ticket = Annotated[str, Field(pattern=r"^[0-9a-f]{0,32}$")]


def vllm_words(device: str) -> set[str]:
    """For a vLLM that serves on this device, as torch names it. One build serves on a GPU, and another on a CPU."""
    return {VLLM_ENGINE, f"{VLLM_ENGINE}:{device}"}


class Offer(BaseModel):
    hardware: list[Word] = Field(max_length=16)
    """The kinds whose jobs the runner can take."""
    own_code_only: bool = False
    """It cannot confine code, so it takes only the shipped examples and what administrators submit."""
    knows_heads: bool = False
    """Without this it takes only whole climbs on a built-in target's first head."""
    offers: list[Word] | None = Field(None, max_length=200)
    """It gets only jobs that need nothing else. None from a runner of the first release."""
    machine: dict[Word, Text] = Field({}, max_length=50)
    """Its devices and its toolchain, for people to read."""
    card: Card | None = None
    problem: Text = ""
    """Why it can take nothing for now."""
    ticket: Ticket = ""
    """New for each claim, so that one whose answer was lost can be repeated."""


class Welcome(BaseModel):
    name: str
    queue: str
    """Where the portal wakes this runner."""


class Assignment(BaseModel):
    attempt: int
    target: str
    files: dict[str, str]
    """Empty for a survey of the head."""
    head: Head | None = None
    """None stands for the first head of the built-in target."""
    first_rung: Rung = RUNGS[0]
    hardware: str = ""
    """The kind that the job is for. A GPU's target also has a job for a CPU."""


class Heartbeat(BaseModel):
    doing: str = Field("", max_length=200)


class Release(BaseModel):
    """The runner has stopped working on what it got for this ticket, if anything."""

    ticket: Ticket
    is_leaving: bool = False
    """It is shutting down. Otherwise an attempt that has not ended by now has crashed."""
