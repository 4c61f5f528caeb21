"""The state that the rungs of a patch's run share. Each step is done for the first rung that asks for it."""

import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import cached_property
from itertools import chain
from pathlib import Path

from kernels.heads import Head
from kernels.patches import Patch, PatchManifest
from kernels.submission import Submission
from runner.benchmark.scenario import Side
from runner.benchmark.sides import Sides
from runner.engine.patched import bases, definition, extensions
from runner.engine.patched.builds import Build
from runner.engine.patched.dependencies import Diff
from runner.engine.patched.trees import Edit, Trees
from runner.hardware import machine
from runner.ladder.context import LadderRun
from runner.ladder.engines.patched.open_watcher import OpenWatcher
from runner.ladder.engines.patched.servers import Servers
from runner.ladder.engines.patched.vllm_servers import PatchedVllm
from runner.results.breakdown import StepBreakdown
from runner.system.errors import CannotJudge
from runner.system.once import forget_results, once

_MOST_NAMED = 12


class PatchRun(LadderRun):
    function: LadderRun | None = None
    """The engine's function that was last held to a contract. Importing is slow, so the next rung reuses it."""
    _obstacle: CannotJudge | None = None

    @property
    def patch(self) -> Patch:
        return _patch_of(self.submission)

    @once
    def fit_binaries(self) -> bases.Fit:
        return bases.fit_binaries(definition.find(self.target.engine), self.target)

    def find_definition(self) -> definition.Definition:
        return self.fit_binaries().definition

    @once
    def find_commit(self) -> str:
        return bases.find_commit(self.find_definition(), self.target)

    @once
    def apply_patches(self) -> Trees:
        self.manifest.check_serves(self.target)
        submissions = [*self.head_or_first.submissions, self.submission]
        *accepted, diff = (Diff(each.files[_patch_of(each).diff], _patch_of(each).library) for each in submissions)
        return Trees(self.find_definition(), self.find_commit(), accepted, diff, self._folder)

    @once
    def find_effective_edits(self) -> list[Edit]:
        """Return the edits that can change what runs."""
        trees = self.apply_patches()
        return list(filter(trees.has_effect, trees.edits))

    def build_sides(self) -> list[Build]:
        """Return the head's build and the candidate's. Raise CannotJudge if this runner cannot build the patch."""
        if self._obstacle:
            raise self._obstacle
        try:
            return self._build_and_extend()
        except CannotJudge as obstacle:  # Every later rung asks again.
            self._obstacle = obstacle
            raise

    @once
    def _build_and_extend(self) -> list[Build]:
        (builds, opened), engine = self._build(), self.find_definition()
        built = opened | self.plan_extensions().entries.keys()
        paths = [edit.path for edit in self.find_effective_edits() if edit.kind != "deleted"]
        left = [path for path in paths if engine.compiles(path) and path not in built]
        # A pull request often changes another device's kernel too. That part is then listed as not judged.
        needed = [path for path in left if not extensions.is_for_another_device(engine, builds[1].folder, path)]
        for path in left if left == paths else needed:
            raise CannotJudge(f"This runner's build of {self.target.engine} does not compile {path}.")
        if self.plan_extensions().units:
            self.progress("compiling the changed units, for both sides")
            with ThreadPoolExecutor(len(builds)) as pool:
                list(pool.map(self._extend, builds))
        return builds

    def prestart_engines(self) -> None:
        """Do nothing, since `dispatch` has started the servers already."""

    def start_sides(self) -> Sides:
        return self._prepare_servers().timed_sides()

    def start_untimed_sides(self) -> Sides:
        """Return servers that may be profiled, or have been."""
        return self._prepare_servers().open_sides()

    def make_room(self) -> None:
        """End the servers if they hold the memory that a contract's largest cases need."""
        if self.device == "cuda" and not self._prepare_servers().leave_room:
            self.end_sides()

    def profile(self, side: Side) -> tuple[float, StepBreakdown]:
        return self._prepare_servers().profile(self.scenario, side)

    def end_sides(self) -> None:
        self._prepare_servers().end_sides()
        forget_results(self, PatchRun.take_first_profiles)  # New servers have to warm up again.

    def start_heads(self, heads: Sequence[Head]) -> list[Side]:
        servers = self._prepare_servers()
        return (
            servers.start(list(map(self._build_head, heads)))
            if isinstance(servers, Servers)
            else servers.start_heads(heads)
        )

    @once
    def take_first_profiles(self) -> list[StepBreakdown]:
        """Profile the head and then the candidate. A profiler starts slowly, so nothing is timed from these."""
        sides = self.start_untimed_sides()
        self.scenario.warm_up(self.target.workload, [sides.head, sides.candidate])
        self.progress("profiling")
        return [self.profile(side)[1] for side in (sides.head, sides.candidate)]

    def find_kernels(self) -> list[str]:
        """Return the names of the changed kernels. Of names that were guessed, only those that ran count."""
        if not self.patch.guessed:
            return list(self.patch.kernels)
        ran = [each.name.lower() for each in self.take_first_profiles()[1].kernels]
        if names := [name for name in self.patch.kernels if any(name.lower() in each for each in ran)]:
            return names
        raise CannotJudge(
            f"{self.target.name} runs none of the kernels that were guessed from the diff: "
            f"{', '.join(self.patch.kernels)}. Choose a target that does, or name the kernel with --kernel. "
            f"These ran: {', '.join(each[:60] for each in ran[:_MOST_NAMED])}."
        )

    def find_used_files(self) -> set[str]:
        """Return the edited files that the candidate's server has opened, or whose compiled code it has.

        A file of a side extension counts only once an op that leads to it has been called.
        """
        entries, called = self.plan_extensions().entries, self.find_called_ops()
        compiled = filter(self.find_definition().compiles, self._build()[1])
        paths = {edit.path for edit in self.find_effective_edits()}
        ran = {path for path, units in entries.items() if units & called.keys()}
        opened = self._watch_server().opened()
        ran |= {
            pins for pins in self.find_new_versions() if opened.intersection(self.build_sides()[1].opened_first[pins])
        }
        return paths & (opened | {path for path in compiled if path not in entries} | ran)

    @once
    def find_new_versions(self) -> dict[str, list[Path]]:
        """Return the wheels that the candidate has and the head has not, by the file that pins them."""
        trees = self.apply_patches()
        before, after = trees.wheels_of(trees.head), trees.wheels_of(trees.candidate)
        return {
            pins: new for pins in after if (new := [each for each in after[pins] if each not in before.get(pins, ())])
        }

    def find_called_ops(self) -> dict[str, list[str]]:
        """Return the ops of the side extensions that the candidate's server has called, by their units."""
        return extensions.ops_of(self._watch_server().opened())

    @once
    def plan_extensions(self) -> extensions.Plan:
        engine, folders = self.find_definition(), [each.folder for each in self._build()[0]]
        behind = bases.plan_catching_up(self.fit_binaries(), self.target, folders[0])
        plan = extensions.plan(engine.extensions, folders, self.apply_patches().compiled_changes())
        for extension, units in behind.units.items():
            plan.units.setdefault(extension, set()).update(units)
        return plan

    def end_functions(self) -> None:
        if self.function:
            self.function.close()
            self.function = None

    def close(self) -> None:
        self.end_functions()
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
        head.check_out(trees, trees.head)
        candidate.check_out(trees, trees.candidate)
        self.progress("building the baseline")
        head.make()
        self.progress("building the candidate")
        with closing(self._watch_edits(candidate)) as watcher:
            candidate.make()
            return [head, candidate], watcher.opened()

    def _extend(self, build: Build) -> None:
        for extension, units in self.plan_extensions().units.items():
            build.extend(extension, units, self.target.hardware.architectures[0])

    def _build_head(self, head: Head) -> Build:
        """Return the build of the head, or of an earlier one."""
        trees, patches = self.apply_patches(), len(head.kernels)
        if patches == len(trees.earlier):
            return self.build_sides()[0]
        build = Build(self.find_definition(), self._folder / str(patches), self.children, is_candidate=False)
        if not build.folder.exists():
            self.progress("building an earlier baseline")
            build.check_out(trees, trees.earlier[patches])
            build.make()
            self._extend(build)
        return build

    @once
    def _prepare_servers(self) -> Servers | PatchedVllm:
        builds = self.build_sides()
        for build in builds:  # The tests come first, so that they have the hardware to themselves.
            build.run_tests()
        self._watch_server()
        if self.find_definition().serve:
            return Servers(builds, self.target, self._folder / "model", self.progress)
        return PatchedVllm(self, builds[1], self._build_head)

    @once
    def _watch_server(self) -> OpenWatcher:
        candidate = self.build_sides()[1]
        more = [*extensions.marks(candidate.folder), *chain(*candidate.opened_first.values())]
        return self._cleanup.enter_context(closing(self._watch_edits(candidate, *more)))

    def _watch_edits(self, build: Build, *more: str) -> OpenWatcher:
        return OpenWatcher(build.folder, [*(edit.path for edit in self.find_effective_edits()), *more])


def _patch_of(submission: Submission) -> Patch:
    assert isinstance(submission.manifest, PatchManifest)
    return submission.manifest.patch
