"""Prints a run as lines of text, for a terminal or a CI log."""

import textwrap
from typing import Any, TextIO

from kernels.text import visible
from runner.system.errors import Failure

Result = dict[str, Any]
"""A result is a revision as the API gives it."""

_NOTES = {
    "queued": "Queued: waiting for a runner to take it.",
    "waits_for_gpu": "It waits for a GPU runner, and none is at work. Until one takes it, it cannot be eligible.",
    "waits_for_engine": "Its timed checks wait for a runner with vLLM.",
    "held": "It is held: the same kernel was rejected before. To run it, give a reason on the review's page.",
    "cancelled": "The run was cancelled. Repeat it from the review's page.",
    "given_up": "The runners could not judge it, which is not the kernel's fault. Repeat it from the review's page.",
}


class Report:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._printed: set[str] = set()

    def print(self, text: str) -> None:
        print(visible(text), file=self._stream, flush=True)

    def tried_before(self, similar: list[dict[str, Any]]) -> None:
        for each in similar:
            if each["reasons"] != ["same operator"]:
                rejection = each["rejection"]
                self.print(f"Tried before ({', '.join(each['reasons'])}): {rejection['title']}, {rejection['url']}")
                if attribution := rejection.get("attribution"):
                    self.print(f"  {rejection['link']} ({attribution})")

    def progress(self, result: Result) -> None:
        """Print the rungs and notes that have not been printed yet."""
        rungs = [rung for rung in result["rungs"] if rung["status"] != "pending"]
        lines = [f"{rung['name']:15}{rung['status']:13}{rung['summary']}" for rung in rungs]
        unfit = [wait["reason"] for wait in result.get("waiting", ()) if wait["lacks"]]
        for line in [*lines, _NOTES.get(result.get("run", "")), *unfit]:
            if line and line not in self._printed:
                self._printed.add(line)
                self.print(line)

    def conclusion(self, result: Result) -> None:
        for rung in result["rungs"]:
            if rung.get("failure"):
                failure = Failure(**rung["failure"])
                facts = failure.facts | {"Reproduce": rung["reproduce"]}
                lines = "\n".join(f"{label:15}{fact}" for label, fact in facts.items())
                for block in filter(None, [textwrap.indent(failure.detail.rstrip(), "  "), failure.picture, lines]):
                    self.print(f"\n{block}")
            if proposal := rung.get("proposal"):
                self.print(f"\n{proposal['summary']}\n\n{proposal['toml'].rstrip()}")
        if (comparison := result.get("comparison")) and comparison["local_speedup"]:
            self.print(f"\n{comparison['explanation']}")
            if gain := comparison["gain"]:
                noise = ", within noise" * (gain["low"] <= 1 <= (gain["high"] or 1))
                self.print(f"End-to-end gain: {gain['value']:.3f}×, at least {gain['low']:.3f}×{noise}")
            if baseline := result.get("baseline"):
                self.print(baseline)
        if unchecked := result.get("unchecked"):
            self.print(f"\nNothing was checked. {unchecked}")
        self.print(f"\nVerdict: {result['verdict']}")
