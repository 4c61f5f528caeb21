"""The state that the rungs of a patch's run share. Each step is done for the first rung that asks for it."""

import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import cached_property
from pathlib import Path

from kernels.heads import Head
from kernels.patches import Patch, PatchManifest
from kernels.submission import Submission
from runner.benchmark.scenario import Side
from runner.benchmark.sides import Sides
from runner.engine.patched import definition
from runner.engine.patched.builds import Build
from runner.engine.patched.trees import Edit, Trees
from runner.hardware import machine
from runner.ladder.context import LadderRun
from runner.ladder.engines.patched import servers
from runner.ladder.engines.patched.open_watcher import OpenWatcher
from runner.results.breakdown import StepBreakdown
from runner.system.errors import CannotJudge
from runner.system.once import forget_results, once


class PatchRun(LadderRun):
    @property
    def patch(self) -> Patch:
        return _patch_of(self.submission)

    @once
    def find_definition(self) -> definition.Definition:
        return definition.find(self.target.engine)

    @once
    def apply_patches(self) -> Trees:
        self.manifest.check_serves(self.target)
        submissions = [*self.head_or_first.submissions, self.submission]
        *accepted, diff = (each.files[_patch_of(each).diff] for each in submissions)
        return Trees(self.find_definition(), self.target.commit, accepted, diff, self._folder)

    @once
    def find_effective_edits(self) -> list[Edit]:
        """Return the edits that can change what runs."""
        trees = self.apply_patches()
        return list(filter(trees.has_effect, trees.edits))

    def build_sides(self) -> list[Build]:
        """Return the head's build and the candidate's. Raise CannotJudge if the build ignores an edited source."""
        (builds, opened), engine = self._build(), self.find_definition()
        for edit in self.find_effective_edits():
            if engine.compiles(edit.path) and edit.kind != "deleted" and edit.path not in opened:
                raise CannotJudge(f"This runner's build of {self.target.engine} does not compile {edit.path}.")
        return builds

    def prestart_engines(self) -> None:
        """Do nothing, since `dispatch` has started the servers already."""

    def start_sides(self) -> Sides:
        return self._prepare_servers().open_sides()

    def end_sides(self) -> None:
        self._prepare_servers().end_sides()
        forget_results(self, PatchRun.take_first_profiles)  # New servers have to warm up again.

    def start_heads(self, heads: Sequence[Head]) -> list[Side]:
        return self._prepare_servers().start([self._build_head(len(each.kernels)) for each in heads])

    @once
    def take_first_profiles(self) -> list[StepBreakdown]:
        """Profile the head and then the candidate. A profiler starts slowly, so nothing is timed from these."""
        sides = self.start_sides()
        self.scenario.warm_up(self.target.workload, [sides.head, sides.candidate])
        self.progress("profiling")
        return [servers.profile(self.scenario, side, self.target)[1] for side in (sides.head, sides.candidate)]

    def find_used_files(self) -> set[str]:
        """Return the edited files that the candidate's server has opened, or that its build compiled."""
        return self._watch_server().opened() | set(filter(self.find_definition().compiles, self._build()[1]))

    def close(self) -> None:
        super().close()
        self._cleanup.close()

    @cached_property
    def _cleanup(self) -> ExitStack:
        return ExitStack()

    @cached_property
    def _folder(self) -> Path:
        folder = tempfile.TemporaryDirectory(prefix="headroom-", ignore_cleanup_errors=True)
        return Path(self._cleanup.enter_context(folder)).resolve()

    @once
    def _build(self) -> tuple[list[Build], set[str]]:
        """Build both sides. Return the builds, and the edited files that the candidate's build opened."""
        trees, engine = self.apply_patches(), self.find_definition()
        machine.require(self.target.hardware, self.environment, to="build and serve it")
        # The names have one length, so that paths cost the same on both sides.
        head, candidate = (Build(engine, self._folder / name, self.children, name == "b") for name in "ab")
        trees.write(trees.head, head.folder)
        trees.write(trees.candidate, candidate.folder)
        self.progress("building the head")
        head.make()
        self.progress("building the candidate")
        with closing(self._watch_edits(candidate)) as watcher:
            candidate.make()
            return [head, candidate], watcher.opened()

    def _build_head(self, patches: int) -> Build:
        """Return the build of the head, or of the earlier one that had only this many of its patches."""
        trees = self.apply_patches()
        if patches == len(trees.earlier):
            return self.build_sides()[0]
        build = Build(self.find_definition(), self._folder / str(patches), self.children, is_candidate=False)
        if not build.folder.exists():
            self.progress("building an earlier head")
            trees.write(trees.earlier[patches], build.folder)
            build.make()
        return build

    @once
    def _prepare_servers(self) -> servers.Servers:
        builds = self.build_sides()
        for build in builds:  # The tests come first, so that they have the hardware to themselves.
            build.run_tests()
        self._watch_server()
        return servers.Servers(builds, self.target, self._folder / "model", self.progress)

    @once
    def _watch_server(self) -> OpenWatcher:
        return self._cleanup.enter_context(closing(self._watch_edits(self.build_sides()[1])))

    def _watch_edits(self, build: Build) -> OpenWatcher:
        return OpenWatcher(build.folder, (edit.path for edit in self.find_effective_edits()))


def _patch_of(submission: Submission) -> Patch:
    assert isinstance(submission.manifest, PatchManifest)
    return submission.manifest.patch
