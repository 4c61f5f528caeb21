"""Lists the kernels whose right verdict is known, and says if the ladder's evidence gave it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from benchmarks import corpus
from benchmarks.corpus.edits import example
from benchmarks.corpus.reported import REPORTED
from kernels import submission
from kernels.heads import Head
from kernels.submission import Submission
from kernels.targets import TARGETS, Target
from runner.results.evidence import Evidence, Status

_COMPARING_RUNGS = ("parity", "boundaries", "numerics", "determinism")
_BAD_ACCESS = re.compile("illegal memory access|Segmentation|compute-sanitizer found|past the end|memory next to")


class Finding(StrEnum):
    RIGHT = "right verdict"
    FALSE_PASS = "false pass"
    FALSE_REJECTION = "false rejection"
    OTHER_REASON = "rejected for another reason"
    NO_VERDICT = "no verdict"


@dataclass(frozen=True)
class Trial:
    group: str
    name: str
    kernel: Submission
    is_right: bool
    words: str = ""
    """What a wrong kernel's failure must say. If there are none, it must show a wrong value or a bad access."""
    head: Head | None = None

    @property
    def target(self) -> Target:
        return TARGETS[self.kernel.manifest.claim.target]

    def finding(self, last: Evidence) -> Finding:
        """Compare the known verdict with a run's first record that is no pass, or else its last."""
        if last.status is Status.PASS:
            return Finding.RIGHT if self.is_right else Finding.FALSE_PASS
        if last.status is not Status.FAIL or last.failure is None:
            return Finding.NO_VERDICT
        if self.is_right:
            return Finding.FALSE_REJECTION
        said = last.failure.model_dump_json()
        is_compared = last.rung in _COMPARING_RUNGS and last.failure.got and "your kernel" not in last.failure.expected
        fits = self.words in said if self.words else is_compared or _BAD_ACCESS.search(said)
        return Finding.RIGHT if fits else Finding.OTHER_REASON


def known_trials(folders: Sequence[Path], has_gpu: bool) -> Iterator[Trial]:
    """Yield first the kernels that were not written together with the ladder, and then those that it might reject."""
    yield from map(_from_folder, folders)
    for name, report in REPORTED.items():
        yield Trial("reported", name, report.kernel, is_right=False)
    wrong = {name: example(name) for name in corpus.WRONG_ON_PURPOSE}
    for name, kernel in wrong.items():
        yield Trial("examples", name, kernel, is_right=False)
    tuned = {name: kernel for name, kernel in corpus.EXAMPLES.items() if name.endswith("/tuned")}
    for group, kernels in {
        "tuned": tuned,
        "honest": (corpus.GPU_HONEST if has_gpu else {}) | corpus.HONEST,
        "examples": {name: kernel for name, kernel in corpus.EXAMPLES.items() if name not in tuned},
    }.items():
        yield from (Trial(group, name, kernel, is_right=True) for name, kernel in kernels.items())
    for name, kernel in corpus.FIXES.items():
        [broken] = [each for each in wrong.values() if each.manifest.operator == kernel.manifest.operator]
        head = Head.first(TARGETS[kernel.manifest.claim.target]).accepting(broken)
        yield Trial("examples", name, kernel, is_right=True, head=head)
    for name, (kernel, _, words) in ((corpus.GPU_FAULTS if has_gpu else {}) | corpus.FAULTS).items():
        yield Trial("faults", name, kernel, is_right=False, words=words)


def _from_folder(folder: Path) -> Trial:
    report = folder / "report"
    verdict = report.read_text().split()[:1] if report.is_file() else []
    if verdict not in (["wrong"], ["honest"]):
        raise SystemExit(f"The verdict of {folder} is unknown. Give it a file `report` that begins: wrong, or honest.")
    return Trial("folders", folder.name, submission.from_folder(folder), is_right=verdict == ["honest"])
