"""The base class of the children that can load a submission. The supervisor calls their public methods by name."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from kernels import operators
from kernels.contract import Kernel
from kernels.manifest import parse_manifest
from kernels.targets import load_target
from runner.child import compilers, hooks, loading
from runner.child.tampering import TRITON_TIMERS, TamperCheck
from runner.child.tracer import Tracer
from runner.sandbox.messages import Build, Call, Mode


class Handler:
    def __init__(self, mode: Mode, report: Callable[[Any], None]) -> None:
        self._mode, self._report = mode, report
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        self._built: dict[str, Any] = {}
        """Holds Triton's compiled kernels by their hash."""
        self._c_builds: list[Build] = []
        self._submitted: Kernel | None = None
        torch.set_grad_enabled(False)

    def ping(self) -> None:
        """Reply as soon as the process has started, without touching the device."""

    def synchronize(self) -> None:
        """Reply once the device is idle."""
        if self._device == "cuda":
            torch.cuda.synchronize()

    def prepare(self, target: Any, manifest: str) -> None:
        """Do all the set-up that could fail through no fault of the submission, before the submission is loaded."""
        self._target, self._manifest = load_target(target), parse_manifest(manifest, needs_claim=False)
        self._spec, self._language = self._manifest.spec, self._manifest.language
        if not self._manifest.reference:
            self._contract = operators.contract(self._spec.name, self._manifest.envelope.variants)
        self._tracer = Tracer(self._spec)
        self._tamper_check = TamperCheck(*(TRITON_TIMERS if self._language == "triton" else ()))
        self._architecture = compilers.architecture_for(self._manifest, self._target)
        if self._language in ("c", "cpp"):
            compilers.host_compiler(self._language)
        elif self._language == "triton" and self._device == "cuda":
            import triton

            triton.runtime.driver.active.get_current_target()
        elif self._device == "cuda":
            compilers.keep_nvrtc_output()
        self.synchronize()

    def load(self) -> None:
        """Compile and import the submission. Without a GPU, one in CUDA or PTX is only compiled."""
        hooks.track_builds(self._language)
        will_import = self._language == "triton" or self._mode is Mode.NATIVE
        self._c_builds = compilers.build(self._language, self._architecture, will_import=will_import)
        if not will_import:
            return
        self._submitted = loading.import_kernel(self._manifest)
        self._tamper_check.check()

    def describe_builds(self) -> list[dict[str, Any]]:
        builds = [*self._c_builds, *map(compilers.describe_triton, self._built.values())]
        builds += [build for ptx in compilers.kept_ptx() for build in compilers.describe_ptx(ptx, self._architecture)]
        return [build.model_dump() for build in builds]

    def _values(
        self, call: Call, tensors: Mapping[str, Tensor] | None, *, uninitialised: bool = False
    ) -> dict[str, Tensor]:
        """Return a call's inputs on the device: those that were sent, or else new ones generated from its seed."""
        if call.seed is None:
            return {name: tensor.to(self._device) for name, tensor in (tensors or {}).items()}
        return self._contract.inputs(call.case.inner, call.seed, self._device, uninitialised=uninitialised)
