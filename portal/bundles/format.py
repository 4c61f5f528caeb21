"""The schema of a bundle. Fields may be added with defaults; any other change needs a new `version`.

An added field is left out while it has its default, so that an earlier bundle keeps its digest.

Nothing that can be derived is in it, verdicts least of all: the portal that reads it works them out from the evidence.
"""

import hashlib
from datetime import UTC, datetime
from operator import not_
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, AwareDatetime, ConfigDict, Field, FiniteFloat

from kernels.targets import NAME_PATTERN
from kernels.validation import FailFastModel
from portal.attachments import results as authors
from portal.attachments.services import MAX_ATTACHMENTS
from portal.rejections.models import Cause
from portal.reviews import models
from portal.reviews.questions import MAX_NOTE, Question
from portal.targets.names import ORIGIN_PATTERN
from runner.results.ladder import Rung
from runner.system.records import printable

FORMAT, VERSION = "headroom-reviews", 1
MAX_REVIEWS = 500
_MANY = Field(max_length=2000)

Name = Annotated[str, Field(min_length=1, max_length=150), AfterValidator(printable)]
Line = Annotated[str, Field(max_length=200), AfterValidator(printable)]
Prose = Annotated[str, Field(max_length=25_000)]
Number = Annotated[int, Field(ge=0, le=10**7)]
Moment = Annotated[AwareDatetime, Field(gt=datetime(2000, 1, 1, tzinfo=UTC), lt=datetime(2200, 1, 1, tzinfo=UTC))]
Unedited = dict[str, Any]
"""This data has a format of its own, and is carried exactly as it was stored."""


class Part(FailFastModel):
    model_config = ConfigDict(frozen=True)


class Result(Part):
    """A rung's evidence, or a survey."""

    received_at: Moment
    data: Unedited


class Attempt(Part):
    runner: Name
    state: Literal["done", "invalid", "lost", "interrupted", "cancelled"]
    doing: Line
    started_at: Moment
    results: list[Result] = Field(max_length=100)


class Job(Part):
    head: Number
    first_rung: Rung
    last_rung: Rung = "serving"
    hardware: str = Field(max_length=32)
    state: Literal["done", "given_up", "cancelled"]
    is_recheck: bool = Field(False, exclude_if=not_)
    created_at: Moment
    attempts: Annotated[list[Attempt], _MANY]


class Checklist(Part):
    reviewer: Name
    version: Number
    questions: list[Question] = Field(max_length=100)
    answers: dict[Line, Literal["yes", "no", "n/a"]]
    notes: dict[Line, Annotated[str, Field(max_length=MAX_NOTE)]]
    updated_at: Moment


class Decision(Part):
    reviewer: Name
    outcome: Literal["accepted", "rejected"]
    conclusion: Prose
    is_in_force: bool
    created_at: Moment


class Rejection(Part):
    cause: Cause
    rung: Rung | Literal[""]
    head: str = Field(max_length=100)
    finding: Prose
    conclusion: Prose
    retry_when: Prose
    concluded_by: Name | None
    pinned_by: Name | None
    stands: bool
    created_at: Moment


class Attachment(Part):
    author: Name
    side: Literal["before", "after"]
    name: Line
    results: list[authors.Result] = Field(max_length=authors.MAX_RESULTS)
    created_at: Moment


class Revision(Part):
    """A revision, which is numbered by its place in the review, from 1."""

    author: Name | None
    files: dict[str, str]
    created_at: Moment
    jobs: Annotated[list[Job], _MANY]
    checklists: Annotated[list[Checklist], _MANY]
    decisions: Annotated[list[Decision], _MANY]
    rejection: Rejection | None
    attachments: list[Attachment] = Field([], max_length=MAX_ATTACHMENTS)


class FiledClaim(Part):
    data: Unedited
    created_at: Moment


class Comment(Part):
    id: int
    thread: int | None
    revision: Number | None
    author: Name
    body: str = Field(max_length=models.Comment.MAX_LENGTH)
    path: str = Field(max_length=512)
    line: Number | None
    head: Number | None
    quote: Prose
    needs_resolving: bool
    resolved_by: Name | None
    created_at: Moment
    edited_at: Moment | None = Field(None, exclude_if=not_)
    deleted_at: Moment | None = Field(None, exclude_if=not_)


class Event(Part):
    kind: models.Event.Kind
    revision: Number | None
    actor: Name | None
    data: Unedited = Field(max_length=20)
    created_at: Moment


class Review(Part):
    id: int
    """The review's number on the portal that exported it."""
    title: Line
    operator: str = Field(max_length=128)
    author: Name | None
    state: models.Review.State
    reviewers: Annotated[list[Name], _MANY]
    pull_request: str
    created_at: Moment
    filed_claims: Annotated[list[FiledClaim], _MANY]
    revisions: Annotated[list[Revision], _MANY]
    comments: Annotated[list[Comment], _MANY]
    events: list[Event] = Field(max_length=10_000)


class Move(Part):
    """A move of a target's head, which is numbered by its place in the target, from 1."""

    review: int
    revision: Number
    is_revert: bool
    reason: Prose
    measured: dict[Literal["value", "low", "high"], FiniteFloat] | None
    by: Name
    created_at: Moment


class Target(Part):
    name: str = Field(pattern=f"^{NAME_PATTERN}$")
    definition: Unedited
    moves: Annotated[list[Move], _MANY]
    surveys: Annotated[list[Job], _MANY]


class Bundle(Part):
    format: Literal["headroom-reviews"]
    version: Literal[1]
    name: str = Field(pattern=f"^{ORIGIN_PATTERN}$")
    is_model_written: bool = False
    """This is set if a language model wrote the checklists and conclusions."""
    targets: list[Target] = Field(max_length=100)
    reviews: list[Review] = Field(min_length=1, max_length=MAX_REVIEWS)

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.model_dump_json(exclude={"name"}).encode()).hexdigest()
