"""A patch's climb: what its rungs share, each part made when first needed."""

import tempfile
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import cached_property
from pathlib import Path

from kernels.patches import Patch, PatchManifest
from kernels.submission import Submission
from runner.benchmark.patched_servers import Servers, profile
from runner.engine.patched import definition
from runner.engine.patched.builds import Build
from runner.engine.patched.trees import Edit, Trees
from runner.hardware import machine
from runner.ladder.context import LadderRun
from runner.ladder.patches.reads import Reads
from runner.results.breakdown import StepBreakdown
from runner.results.evidence import Outcome, Rung
from runner.system.errors import CannotJudge


class PatchRun(LadderRun):
    def judge_rung(self, rung: Rung) -> Outcome:
        from runner.ladder.patches import rungs

        evaluate: Callable[[PatchRun], Outcome] = getattr(rungs, rung)
        return evaluate(self)

    @property
    def patch(self) -> Patch:
        return _patch_of(self.submission)

    @cached_property
    def definition(self) -> definition.Definition:
        return definition.find(self.target.engine)

    @cached_property
    def trees(self) -> Trees:
        self.manifest.check_serves(self.target)
        submissions = [*self.head_or_first.submissions, self.submission]
        *accepted, diff = (each.files[_patch_of(each).diff] for each in submissions)
        return Trees(self.definition, self.target.commit, accepted, diff, self._folder)

    @cached_property
    def edits(self) -> list[Edit]:
        """Those that can change what runs."""
        return list(filter(self.trees.has_effect, self.trees.edits))

    @property
    def builds(self) -> list[Build]:
        """The head's, then the candidate's."""
        builds, read = self._built
        for edit in self.edits:
            if self.definition.compiles(edit.path) and edit.kind != "deleted" and edit.path not in read:
                raise CannotJudge(f"This runner's build of {self.target.engine} does not compile {edit.path}.")
        return builds

    @cached_property
    def sides(self) -> Servers:
        """The tests come first, so that they have the hardware to themselves."""
        _ = [build.tests for build in self.builds], self._served_reads
        return Servers.start(self.builds, self.target, self._folder / "model", self.progress)

    @cached_property
    def profiled(self) -> list[StepBreakdown]:
        """The first profile of the head, then of the candidate. A profiler starts slowly, so these time nothing."""
        self.scenario.warm_up(self.target.workload, [self.sides.head, self.sides.candidate])
        self.progress("profiling")
        return [profile(self.scenario, side, self.target)[1] for side in (self.sides.head, self.sides.candidate)]

    @property
    def used(self) -> set[str]:
        """The edited files that the candidate's server has opened, or that its build compiled."""
        return self._served_reads.so_far() | set(filter(self.definition.compiles, self._built[1]))

    def start_arms(self) -> None:
        """The servers are running by then."""

    def close(self) -> None:
        super().close()
        self._kept.close()

    @cached_property
    def _kept(self) -> ExitStack:
        return ExitStack()

    @cached_property
    def _folder(self) -> Path:
        folder = tempfile.TemporaryDirectory(prefix="headroom-", ignore_cleanup_errors=True)
        return Path(self._kept.enter_context(folder)).resolve()

    @cached_property
    def _built(self) -> tuple[list[Build], set[str]]:
        """With the edited files that the candidate's build opened."""
        trees, hardware = self.trees, self.target.hardware
        machine.require(hardware, self.environment, to="build and serve it")
        # Names of one length, so that paths weigh the same on both sides.
        head, candidate = (Build(self.definition, self._folder / name, self.children, name == "b") for name in "ab")
        trees.write(trees.head, head.folder)
        trees.write(trees.candidate, candidate.folder)
        self.progress("building the head")
        head.make()
        self.progress("building the candidate")
        with closing(Reads(candidate.folder, (edit.path for edit in self.edits))) as reads:
            candidate.make()
            return [head, candidate], reads.so_far()

    @cached_property
    def _served_reads(self) -> Reads:
        return self._kept.enter_context(closing(Reads(self.builds[1].folder, (edit.path for edit in self.edits))))


def _patch_of(submission: Submission) -> Patch:
    assert isinstance(submission.manifest, PatchManifest)
    return submission.manifest.patch
