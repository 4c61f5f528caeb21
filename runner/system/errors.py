"""Exceptions that end a rung early. Any other exception counts as the runner's fault, and makes the rung invalid."""

import re

from runner.system.records import Record, Text

_SOURCE_LINE = re.compile(r"[^\s:]+:\d+(?=: |$)")
_ELEMENT = re.compile(r"[^;\[]+\[[\d, ]*\](?=; |$)")
_COMPILER_ERROR = re.compile(r"(?<![^\s/])[^\s/:(]+(?::\d+(?::\d+)?:|\(\d+\):|, line \d+;) +(?:\w+ )?(?:error|fatal).*")
_PYTHON_FRAME = re.compile(r'^(?:\([^)]*\))?\s*File "([^"]+)", line (\d+)')
_LONGEST_FACT = 160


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

    @property
    def specifics(self) -> str:
        """Return what `problem` leaves out: the wrong value and its case, the author's line or the compiler's error."""
        case = f", in the case {self.case}." if self.case else "."
        if (element := _ELEMENT.match(self.where)) and self.got:
            return f"{element[0]} is {self.got}, expected {self.expected}{case}"
        if _SOURCE_LINE.match(self.where):
            return f"At {self.where[:_LONGEST_FACT]}"
        if self.got and self.got in self.problem:
            return ""
        if self.got:
            expected = f"Expected {self.expected}, and got" if 0 < len(self.expected) <= _LONGEST_FACT else "Got"
            return f"{expected} {self.got[:_LONGEST_FACT].rstrip('.')}{case}"
        if located := _located_in(self.detail):
            return "" if located in self.problem else located
        return f"In the case {self.case}." if self.case and self.case not in self.problem else ""

    def added_to(self, summary: str) -> str:
        """Return a summary of this failure with its specifics, unless it has them or names the same line."""
        line = _SOURCE_LINE.match(self.where)
        if self.specifics in summary or (line and f"{line[0]}:" in summary):
            return summary
        return f"{summary}{'.' * (not summary.endswith(('.', '?', '!')))} {self.specifics}"


def _located_in(output: str) -> str:
    """Return a compiler's first error in a process's output, or else where its last Python traceback ends."""
    lines = [line[:1000] for line in output.splitlines()]
    if error := next(filter(None, map(_COMPILER_ERROR.search, lines)), None):
        return error[0][: 2 * _LONGEST_FACT]
    frame = next(filter(None, map(_PYTHON_FRAME.match, reversed(lines))), None)
    return f"At {frame[1].rpartition('/')[2]}:{frame[2]}" if frame else ""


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
