"""Defines a head, which is a target with the kernels accepted so far. It is the baseline of every measurement."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from kernels.checked import CheckedRange
from kernels.first_checks import first_range
from kernels.fixes import FixCase
from kernels.submission import Submission, from_texts
from kernels.targets import Target


class Checks(BaseModel):
    """What the checks have found of one kernel. The defaults stand for a kernel from before they had a version."""

    model_config = ConfigDict(frozen=True)

    version: int = 1
    range: CheckedRange | None = None
    failure: str = ""
    """The fault that a recheck found after the kernel was accepted."""

    def range_of(self, kernel: Submission, target: Target) -> CheckedRange:
        """Return the range in which the kernel serves."""
        if not kernel.manifest.is_change:
            return self.range or first_range(kernel.manifest, target)
        known = self.range.parts if self.range else {}
        parts = kernel.manifest.parts
        return CheckedRange(
            parts={part.operator: known.get(part.operator) or first_range(part, target) for part in parts}
        )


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

    One may be a change of several kernels. On a target with an engine they are patches, applied in this order.
    """
    checks: dict[str, Checks] = {}
    """What is known of each kernel, by its digest."""
    gains: tuple[dict[str, Annotated[float, Field(gt=0, allow_inf_nan=False)]], ...] = ()
    """Each kernel's gain over the head before it, by workload. If there are too few, the runner measures the rest."""

    @classmethod
    def first(cls, target: Target) -> Self:
        return cls(target=target)

    def accepting(self, submission: Submission, checks: Checks | None = None) -> Self:
        """Return the head that accepting the submission would make."""
        kernels, known = (*self.kernels, dict(submission.files)), self.checks | {submission.digest: checks or Checks()}
        return self.model_copy(update={"number": self.number + 1, "kernels": kernels, "checks": known})

    def checks_of(self, submission: Submission) -> Checks:
        return self.checks.get(submission.digest, Checks())

    def holding(self, count: int) -> Self:
        """Return the earlier head that had only the oldest kernels."""
        return self.model_copy(update={"number": count, "kernels": self.kernels[:count], "gains": self.gains[:count]})

    def standing(self, workload: str) -> float:
        """Return this head's speed on a workload, as a fraction of the best that it or any earlier head had."""
        speed = 1.0
        for gains in self.gains:
            speed = min(speed * gains.get(workload, 1), 1)
        return speed

    @property
    def name(self) -> str:
        return f"{self.target.name}@{self.number}"

    @property
    def submissions(self) -> list[Submission]:
        return [from_texts(files.items()) for files in self.kernels]

    @property
    def parts(self) -> list[Submission]:
        """Return the kernels one by one, with each change taken apart."""
        return [part for each in self.submissions for part in each.parts]
