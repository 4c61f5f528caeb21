"""Exceptions that end a rung early. Any other exception counts as the runner's fault, and makes the rung invalid."""

from runner.system.records import Record, Text


class Failure(Record):
    """Describes why a kernel was rejected: which case went wrong, where, and how."""

    problem: Text
    case: Text = ""
    where: Text = ""
    expected: Text = ""
    got: Text = ""
    detail: Text = ""
    smallest: Text = ""
    """The smallest case found that fails in the same way."""
    picture: Text = ""
    """A text map of the wrong elements, with a legend."""
    is_library_only: bool = False
    """True if library code computed the result, and the submission launched no kernel of its own."""
    is_host_fault: bool = False
    """True if a kill, a full disk or a missing package ended the rung. The next attempt gets the same cases."""

    @property
    def facts(self) -> dict[str, str]:
        """Return the details that are filled in, by the label to show them under."""
        facts = {"Case": self.case, "Where": self.where, "Expected": self.expected, "Got": self.got}
        facts["Smallest case"] = self.smallest
        return {label: fact for label, fact in facts.items() if fact}


class Rejection(Exception):
    """The submission is at fault, so the rung fails."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.problem)
        self.failure = failure


class CallRaised(Rejection):
    """The kernel raised an exception instead of returning a result."""


class WrongValues(Rejection):
    """The kernel returned wrong values. Its process is still alive, so it can be tried on a smaller case."""

    def __init__(self, failure: Failure, element: str = "") -> None:
        super().__init__(failure)
        self.element = element
        """Names the worst element, such as `y[3, 0]`."""


class InfrastructureError(Exception):
    """The runner, the toolchain or the machine is at fault, so the rung is invalid and can be retried."""

    def __init__(self, problem: str, detail: str = "") -> None:
        super().__init__(problem)
        self.detail = detail


class HostFault(InfrastructureError):
    """The machine caused what looks like the submission's failure, as by killing its process.

    A kernel could feign that, so a check that meets one must never go on to pass.
    """


class MissingPackage(HostFault):
    """The submission needs a package that is not installed here."""


class CannotJudge(Exception):
    """This machine lacks something that the rung needs, such as a GPU, so the rung is skipped."""


class MissingBase(CannotJudge):
    """This runner lacks a patch's base commit, or binaries that fit it. Another runner may have them."""


class DoesNotFit(Exception):
    """A huge case, or the workspace that the kernel takes for it, needs more memory than is free."""


class ReferenceUnavailable(Exception):
    """The reference that an author supplied for a custom operator has no usable result for this case."""

    @property
    def cases(self) -> str:
        """Words that describe such cases, to follow their number."""
        return f"that the author's reference cannot answer: {self}"
