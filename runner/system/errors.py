"""The ways in which a rung ends early. Any other exception is our fault too, and makes the rung invalid."""

from runner.system.records import Record, Text


class Failure(Record):
    """Which case went wrong, where, and how."""

    problem: Text
    case: Text = ""
    where: Text = ""
    expected: Text = ""
    got: Text = ""
    detail: Text = ""
    smallest: Text = ""
    """The smallest case found that fails in the same way."""
    picture: Text = ""
    """Where the errors lie, in characters, with a key."""
    is_library_only: bool = False
    """True if library code computed the result, and the submission launched no kernel of its own."""

    @property
    def facts(self) -> dict[str, str]:
        facts = {"Case": self.case, "Where": self.where, "Expected": self.expected, "Got": self.got}
        facts["Smallest case"] = self.smallest
        return {label: fact for label, fact in facts.items() if fact}


class Rejection(Exception):
    """The kernel is at fault."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.problem)
        self.failure = failure


class CallRaised(Rejection):
    """The kernel gave no result at all."""


class WrongValues(Rejection):
    """The kernel ran to its end, so it can be asked again with a smaller case."""


class InfrastructureError(Exception):
    """We, the toolchain or the machine are at fault."""

    def __init__(self, problem: str, detail: str = "") -> None:
        super().__init__(problem)
        self.detail = detail


class CannotJudge(Exception):
    """This machine cannot say."""


class ReferenceUnavailable(Exception):
    """An author's own reference has no answer for the case."""
