"""Defines a head, which is a target with the kernels accepted so far. It is the baseline of every measurement."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict

from kernels.fixes import FixCase
from kernels.submission import Submission, from_texts
from kernels.targets import Target


class Head(BaseModel):
    """A head, in the form of the file that `verify --head` reads. Fields may be added with defaults."""

    model_config = ConfigDict(frozen=True)

    format: Literal[1] = 1
    target: Target
    cases: dict[str, tuple[FixCase, ...]] = {}
    """The cases of the fixes that have been accepted on any target, by operator."""
    number: int = 0
    """Counts the acceptances and reverts that led here."""
    kernels: tuple[dict[str, str], ...] = ()
    """The files of each, oldest first. A call goes to the last one whose envelope covers it.

    On a target with an engine they are patches, which are applied in this order.
    """

    @classmethod
    def first(cls, target: Target) -> Self:
        return cls(target=target)

    def accepting(self, submission: Submission) -> Self:
        """Return the head that accepting the submission would make."""
        return self.model_copy(update={"number": self.number + 1, "kernels": (*self.kernels, dict(submission.files))})

    @property
    def name(self) -> str:
        return f"{self.target.name}@{self.number}"

    @property
    def submissions(self) -> list[Submission]:
        return [from_texts(files.items()) for files in self.kernels]
