"""Records the kernels that the GPU ran through CUPTI, which sees them however they were launched."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch.autograd import profiler

from kernels.languages import Language
from runner.child import authorship, compilers, source
from runner.child.tracer import Tracer

_LIBRARIES = ("at::", "cub::", "thrust::", "cutlass::")
_TORCH_PLUMBING = re.compile(r"Fill|[Cc]opy|CatArray")


class DeviceLaunches:
    def __init__(self, tracer: Tracer, language: Language) -> None:
        self._tracer, self._language = tracer, language
        self._authored: set[str] = set()

    @contextmanager
    def recorded(self) -> Iterator[None]:
        """Report to the tracer each kernel that the GPU runs during the `with` block."""
        with profiler.profile(use_device="cuda", use_cpu=False, use_kineto=True) as profile:
            yield
            torch.cuda.synchronize()
        events = profile.kineto_results.events() if profile.kineto_results else []
        for full_name in (event.name() for event in events if event.device_type().name == "CUDA"):
            name = re.split(r"[<(]", full_name.replace("(anonymous namespace)::", ""))[0].strip().rpartition(" ")[2]
            if full_name.startswith(("Memcpy", "Memset")) or self._is_torchs_plumbing(name, full_name):
                continue
            with self._tracer.launch(name, is_authored=self._is_authored(name)):
                pass

    def _is_torchs_plumbing(self, name: str, full_name: str) -> bool:
        """Return whether this is a fill, a copy or arithmetic on constants by torch, which a wrapper may use.

        The tracer has already classified torch's operations, so only those that were hidden from it need catching.
        """
        return name.startswith("at::") and (self._tracer.computed_constants or bool(_TORCH_PLUMBING.search(full_name)))

    def _is_authored(self, name: str) -> bool:
        if self._language.package:
            return authorship.is_authors_kernel(name, self._language)
        if name not in self._authored and not name.startswith(_LIBRARIES):
            texts = [*source.files().values(), *compilers.kept_ptx()]
            declared = [each for text in texts for each in re.findall(r"__global__[^{;]*|\.entry\s+\S+", text)]
            if any(name.rpartition("::")[2] in each for each in declared):
                self._authored.add(name)
        return name in self._authored
