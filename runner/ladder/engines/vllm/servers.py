"""Runs stock vLLM with a head's wheel installed, and beside it one whose wheel also holds the submission."""

import gc
import hashlib
import json
import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from pydantic import NonNegativeInt

from kernels.heads import Head
from kernels.own_base import as_stock
from kernels.submission import Submission
from kernels.targets import TEMPERATURE, TOP_K, TOP_P, VLLM, Target, dump_target
from kernels.traffic import Served
from runner.benchmark.scenario import Side
from runner.benchmark.sides import Sides
from runner.correctness.fidelity import Teacher
from runner.correctness.server_fidelity import PartialLogprobTeacher
from runner.correctness.stock_fidelity import Forced, StockTeacher
from runner.engine import libraries
from runner.engine.hub import fetch_weights, folders_to_read
from runner.engine.vllm import server
from runner.engine.vllm.installation import Installation
from runner.export.wheel import Package, package_of
from runner.results.evidence import Engine
from runner.sandbox import confinement
from runner.sandbox.children import Children
from runner.sandbox.limits import Limits
from runner.sandbox.messages import Trace
from runner.sandbox.process import Child
from runner.system.errors import Failure, InfrastructureError, Rejection
from runner.system.home import private_folder
from runner.system.records import Record, Text

SLOWED_BY_A_PROFILE = ("cuda",)
_START_SECONDS = 1800
_COMPILING_SECONDS = 300
"""Requests get this much extra time, because vLLM compiles some of its kernels at their first use."""
_LIMITS = {"gibibytes": 48, "processes": 512, "file_gibibytes": 32}
_HANDLER = f"{__package__}.host:VllmHost"
_PROBE = Path(__file__).with_name("probe.py")
_ERROR = re.compile(r"\b\w*(?:Error|Exception): .+")


class RecordedCall(Record):
    """A call that vLLM made to the submitted kernel. Replays of a graph are not counted."""

    operator: Text
    tensors: dict[str, tuple[tuple[NonNegativeInt, ...], tuple[NonNegativeInt, ...], NonNegativeInt]]
    """The shape, strides and offset of each argument."""
    scalars: dict[str, bool | int | float]
    count: NonNegativeInt
    traces: list[Trace]


class WorkerReport(Record):
    """The probe's description of its server's worker."""

    version: Text
    compiles: bool
    has_graphs: bool
    splits_at_cache_write: bool
    attention: list[Text]
    idle: dict[str, Text]
    """For each operator, the reason why no kernel has taken a call, or an empty text if one has."""
    unseated: dict[str, Text]
    unbuilt: dict[str, Text]
    calls: list[RecordedCall]


@dataclass(frozen=True)
class ServerPlan:
    installation: Installation
    cache: Path
    is_candidate: bool
    package: Package | None = None
    variables: Mapping[str, str] = field(default_factory=dict)
    keeps_cache_write_in_graph: bool = False
    """Set on both sides if either one's wheel would do so, so that the setting cannot pass for a kernel's gain."""


class VllmServers:
    """Making this starts the servers' imports. They take the hardware once `release` is called."""

    def __init__(
        self,
        head: Head,
        submission: Submission | None,
        installed: Installation,
        children: Children,
        progress: Callable[[str], None],
    ) -> None:
        from runner.engine import model  # It imports transformers, which takes seconds.
        from runner.engine.vllm import weights

        target = self._target = as_stock(head.target)
        self._installation, self._head, self._children, self._progress = installed, head, children, progress
        self._has_teacher = target.has_teacher and model.can_build(target.model)
        self._stock: Side | None = None
        self._real_weights = fetch_weights(target.model)
        self._model = cache_folder(target) / "model"
        weights.describe(target, self._model)
        self._plans = [self._plan(head, is_candidate=False)]
        if submission:
            self._plans.append(self._plan(head.accepting(submission), is_candidate=True))
        if any(map(_writes_in_the_graph, self._plans)):
            self._plans = [replace(plan, keeps_cache_write_in_graph=True) for plan in self._plans]
        self.hosts = [self._launch(plan, is_recording=plan.is_candidate) for plan in self._plans]
        self._standby: list[Child] = []

    def give_ranges(self, package: Package) -> None:
        """Give the candidate its final wheel, before `release`. It was launched before the checks had ended."""
        self._plans[-1] = replace(self._plans[-1], package=package)
        package.install_ranges(self.hosts[-1].scratch / "site")

    def release(self) -> None:
        """Let the servers load the model. Nothing else of this job may be using the hardware."""
        from runner.engine import model
        from runner.engine.vllm import weights

        self._progress("preparing the model")
        self._free_memory()
        if self._real_weights:
            weights.link(self._real_weights, self._model)
        elif self._has_teacher:
            weights.write(model.build(self._target, self._children.device, None), self._target, self._model)
        self._free_memory()
        _allow_loading(self.hosts)
        self.launch_standby()

    def launch_standby(self) -> None:
        """Let the servers that will replace profiled ones import meanwhile."""
        if self._children.device in SLOWED_BY_A_PROFILE and len(self._plans) > 1:
            self._standby = [self._launch(plan, is_recording=False) for plan in self._plans]

    def replace_profiled(self) -> None:
        """Switch to the standby servers, which use the same caches and have been importing meanwhile.

        CUPTI stays in a process after a profile, and slows each launch: by 12% of a step, where the host sets the pace.
        """
        if self._standby:
            self.end()
        if not self.hosts:
            self.hosts = self._standby or [self._launch(plan, is_recording=False) for plan in self._plans]
            self._standby = []
            _allow_loading(self.hosts)
            self.wait()

    @property
    def will_be_replaced(self) -> bool:
        return bool(self._standby)

    def end(self) -> None:
        """End the running servers. `replace_profiled` then starts others."""
        self._children.end(*self._standby)
        self.hosts = []

    def start_heads(self, heads: Sequence[Head]) -> list[Side]:
        """Serve the head, or earlier ones, in further servers."""
        plans = [self._plan(head, is_candidate=False) for head in heads]
        hosts = [self._launch(plan, is_recording=False) for plan in plans]
        _allow_loading(hosts)
        self._wait_for(hosts, plans)
        return [Side(host, "head") for host in hosts]

    def wait(self) -> None:
        """Wait until all servers answer, and pause them. Each is then resumed only for its own requests."""
        self._wait_for(self.hosts, self._plans)
        for host in self.hosts[1:]:
            host.holds_submission = True
        report = self.report(self.head)
        self.engine = self._engine_of(report)
        if self._plans[0].keeps_cache_write_in_graph and report.splits_at_cache_write:
            raise InfrastructureError("The baseline's graph is split at the cache write, and the candidate's is not.")
        for operator, reason in report.unbuilt.items():
            raise InfrastructureError(f"In vLLM's environment, the baseline's {operator} kernel is left out: {reason}")

    def _wait_for(self, hosts: Sequence[Child], plans: Sequence[ServerPlan]) -> None:
        self._progress("starting vLLM")
        for host in hosts:
            host.restart_time_limit()  # It was launched before the correctness rungs.
            host.receive()
            host.extra_seconds = _START_SECONDS
            host.send("wait")
        for host, plan in zip(hosts, plans, strict=True):
            if (status := host.receive().result) is not None:
                log = host.parse(str, host.call("log").result)
                fault = host.find_host_fault(f"vLLM ended as it started, with exit status {status}.", log)
                raise fault or self._startup_error(log, status, plan)
            host.extra_seconds = _COMPILING_SECONDS
            host.pause()

    @property
    def head(self) -> Side:
        return Side(self.hosts[0], "head")

    @property
    def candidate(self) -> Side:
        return Side(self.hosts[1], "candidate")

    @property
    def sides(self) -> Sides:
        return Sides(self.head, self.candidate, self.load_teacher, self.description, self.engine, self._release_teacher)

    def load_teacher(self) -> Teacher:
        """Build the teacher anew. Kept, it would hold memory that the checks of vLLM's calls need."""
        from runner.engine import model

        if self._has_teacher:
            return PartialLogprobTeacher(model.build(self._target, self._children.device, self._real_weights))
        return StockTeacher(self._force, self._target.model.vocab, self._target.dtype)

    def _force(self, request: Served) -> Forced:
        """Have a stock server score a request. That is the head's own, as long as the head holds no kernel."""
        if self._head.kernels and not self._stock:
            [self._stock] = self.start_heads([Head.first(self._target)])
        side = self._stock or self.head
        return side.child.parse(Forced, side.call("force", prompt=request.prompt, tokens=request.tokens))

    def _release_teacher(self) -> None:
        if self._stock:
            self._stock.child.close()
            self._stock = None
        self._free_memory()

    def _free_memory(self) -> None:
        if self._children.device == "cuda":
            gc.collect()
            torch.cuda.empty_cache()

    def _engine_of(self, report: WorkerReport) -> Engine:
        how = ["torch.compile" if report.compiles else "eager", *["CUDA graphs"] * report.has_graphs, *report.attention]
        how += ["the cache write inside the compiled graph on both sides"] * self._plans[0].keeps_cache_write_in_graph
        missing = self._installation.build.missing if self._target.hardware.is_gpu else []
        found = libraries.versions_in(self._installation.visible)
        return Engine(name=VLLM, version=report.version, settings=", ".join(how), missing=[*missing], libraries=found)

    @property
    def description(self) -> str:
        return f"vLLM {self.engine.version} over HTTP: {self.engine.settings}"

    def record(self, *, on: bool) -> None:
        """Turn the recording and tracing of the submission's calls on or off. It is on from the start."""
        call_probe(self.candidate, "record", on)

    def report(self, side: Side) -> WorkerReport:
        return side.child.parse(WorkerReport, call_probe(side, "describe"))

    def _plan(self, head: Head, *, is_candidate: bool) -> ServerPlan:
        (cache := compiled_folder(self._target, self._installation)).mkdir(parents=True, exist_ok=True)
        if is_candidate:
            # It starts from the head's compiled kernels, and never writes to them. vLLM's compiled graphs are left
            # out: they hold the path of the head's folder, to which loading them can write.
            graphs = shutil.ignore_patterns("torch_compile_cache")
            cache = shutil.copytree(cache, self._children.folder(), symlinks=True, ignore=graphs, dirs_exist_ok=True)
        return ServerPlan(self._installation, cache, is_candidate, package_of(head))

    def _startup_error(self, log: str, status: int, plan: ServerPlan) -> Exception:
        """Return the error for a server that ended. It is a Rejection only if the submission's own code raised."""
        error = first_error(log, status)
        if plan.package and plan.is_candidate and "out of memory" not in log.lower():
            folders = "|".join(map(re.escape, plan.package.newest_folders))
            own = re.findall(rf'File "[^"]*/(?:{folders})/([^"]+)", line (\d+)', log)
            if own:
                problem = f"The kernel raised inside its envelope as vLLM warmed up: {error}"
                return Rejection(Failure(problem=problem, where=":".join(own[-1]), detail=log))
        with_what = " with the kernel" if plan.package and plan.is_candidate else ""
        return InfrastructureError(f"vLLM did not start{with_what}: {error[:500]}", log)

    def _launch(self, plan: ServerPlan, *, is_recording: bool) -> Child:
        target, package, cache = self._target, plan.package, plan.cache
        readable = [*plan.installation.visible, self._model, *folders_to_read(self._real_weights)]
        if package and plan.is_candidate:  # Triton's copied cache points at the head's files.
            readable.append(self._plans[0].cache)
        host = self._children.spawn(_HANDLER, readable=readable, writable=cache, limits=Limits(**_LIMITS))
        host.environment_name = "vLLM's environment"
        (site := host.scratch / "site").mkdir()
        if package:
            package.install(site)
        draws_weights = not (self._has_teacher or self._real_weights)
        install_probe(
            site,
            target,
            draws_weights=draws_weights,
            distinct_layers=target.distinct_layers if target.distinct_layers < target.model.layers else 0,
            package=package.module if package else "",
            recorded=package.newest_folders if package and plan.is_candidate else (),
            is_recording=is_recording and bool(package),
            keeps_cache_write_in_graph=plan.keeps_cache_write_in_graph,
        )
        host.send(
            "launch",
            address=server.SOCKET,
            fields={"temperature": TEMPERATURE, "top_k": TOP_K, "top_p": TOP_P, "ignore_eos": True},
            core=None,
            command=[
                *server.command(plan.installation, target, self._model),
                *server.probe_options(target, draws_weights=draws_weights),
            ],
            variables=server.variables(plan.installation, site, cache) | dict(plan.variables),
            folder=str(host.scratch),
        )
        return host


def install_probe(
    site: Path,
    target: Target,
    *,
    draws_weights: bool,
    distinct_layers: int,
    package: str = "",
    recorded: Sequence[str] = (),
    is_recording: bool = False,
    keeps_cache_write_in_graph: bool = False,
) -> None:
    """Put the probe and its settings where a server imports from. `recorded` are the submission's folders."""
    shutil.copyfile(_PROBE, site / f"{server.PROBE}.py")
    shutil.copyfile(_PROBE.with_name("seeded_weights.py"), site / "headroom_seeded_weights.py")
    quantisation = target.model.quantisation
    drawn = [quantisation.weights, quantisation.group_size, quantisation.method, target.model.layers]
    settings = {
        "drawn": drawn * draws_weights,
        "package": package,
        "folders": list(recorded),
        "is_recording": is_recording,
        "keeps_cache_write_in_graph": keeps_cache_write_in_graph,
        "code": str(confinement.CODE),
        "distinct_layers": distinct_layers,
    }
    (site / "probe.json").write_text(json.dumps(settings))


def _writes_in_the_graph(plan: ServerPlan) -> bool:
    """Return whether the wheel holds a fusion whose seat changes where vLLM splits its compiled graph."""
    specs = [manifest.spec for manifest in plan.package.manifests] if plan.package else []
    return any(spec.written and VLLM in spec.seats and spec.seats[VLLM].sites for spec in specs)


def _allow_loading(hosts: Sequence[Child]) -> None:
    for host in hosts:
        (host.scratch / "site" / "go").touch()


def call_probe(side: Side, what: str, *args: Any) -> Any:
    """Call a method of the probe in a side's worker."""
    return side.call("probe", what=what, args=args)


def cache_folder(target: Target) -> Path:
    """Return the folder that keeps a target's checkpoint and compiled code from job to job."""
    digest = hashlib.sha256(json.dumps(dump_target(target), sort_keys=True).encode()).hexdigest()
    return private_folder("cache") / f"{target.name}-{digest[:12]}"


def compiled_folder(target: Target, installed: Installation) -> Path:
    """Return the folder that keeps what one release of vLLM has compiled for a target."""
    return cache_folder(target) / f"vllm-{installed.build.version}"


def first_error(log: str, status: int) -> str:
    return found[0] if (found := _ERROR.search(log)) else f"it ended with exit status {status}"
