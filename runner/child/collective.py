"""Runs a collective kernel in one real process for each rank, connected by gloo."""

import multiprocessing
import os
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import Any

import torch
from torch import Tensor, distributed

from kernels.contract import Kernel
from kernels.envelope import Envelope
from kernels.spec import Spec
from kernels.targets import RANKS
from runner.child.observer import CallObserver, ObservedCall
from runner.child.tracer import Tracer
from runner.sandbox import messages
from runner.sandbox.messages import Call, Observation
from runner.system.lifetime import die_with_parent

_GRACE_SECONDS = 2
"""Once one rank has raised, the others get this long to answer before they are killed."""


class CollectiveObserver:
    """Acts as a CallObserver for all ranks together. Input and output tensors have a leading dimension of ranks."""

    def __init__(self, kernel: Kernel, spec: Spec, envelope: Envelope, tracer: Tracer) -> None:
        def on_all_ranks(x: Tensor, group: None) -> Any:
            return kernel(x, distributed.group.WORLD)

        self._observer = CallObserver(on_all_ranks, spec, envelope, "cpu", tracer)
        self._ranks: dict[Connection, multiprocessing.process.BaseProcess] = {}

    def dry_run(self, call: Call, values: Mapping[str, Tensor]) -> ObservedCall:
        """Compile on one rank, which is enough. Torch's fake backend simulates the others."""
        if not distributed.is_initialized():
            from torch.testing._internal.distributed.fake_pg import FakeStore

            distributed.init_process_group("fake", store=FakeStore(), rank=0, world_size=RANKS)
        return self._observer.dry_run(call, {name: value[0] for name, value in values.items()})

    def observe(self, call: Call, values: Mapping[str, Tensor], *, launch: bool = True) -> ObservedCall:
        self._ranks = self._ranks or self._start()
        for rank, connection in enumerate(self._ranks):
            request = {"call": call.model_dump(), "launch": launch}
            own = {name: value[rank].clone() for name, value in values.items()}
            with suppress(ConnectionError):  # It has ended, which is reported in place of its answer.
                connection.send_bytes(messages.encode(request, own))
        answers = self._collect()
        if failed := [observation for observation, _ in answers if observation.raised or observation.violations]:
            return failed[0], {}
        traces = [observation.trace for observation, _ in answers]
        # A rank may have nothing to launch, but none may call a library.
        trace = max(traces, key=lambda each: (bool(each.library_calls), bool(each.launches)))
        tensors = {}
        for name in {name for _, each in answers for name in each}:
            parts = [each[name] if name in each else values[name][rank] for rank, (_, each) in enumerate(answers)]
            if len({(part.shape, part.dtype) for part in parts}) > 1:
                return Observation(trace=trace, violations=["The ranks' outputs differ in shape or dtype."]), {}
            tensors[name] = torch.stack(parts)
        return Observation(trace=trace), tensors

    def _collect(self) -> list[ObservedCall]:
        answers: dict[Connection, ObservedCall] = {}
        while waiting := [connection for connection in self._ranks if connection not in answers]:
            ready = wait(
                waiting, _GRACE_SECONDS if any(observation.raised for observation, _ in answers.values()) else None
            )
            if not ready:  # They wait for the rank that raised.
                for process in self._ranks.values():
                    process.terminate()  # SIGKILL would be taken for the machine's doing.
                self._ranks = {}
                return list(answers.values())
            for connection in (each for each in waiting if each in ready):
                try:
                    body, tensors = messages.loads(connection.recv_bytes())
                except (EOFError, OSError):
                    rank, process = list(self._ranks).index(connection), self._ranks[connection]
                    process.join(_GRACE_SECONDS)
                    raise RuntimeError(f"rank {rank} crashed or exited, with exit status {process.exitcode}") from None
                answers[connection] = Observation.model_validate(body), tensors
        return [answers[connection] for connection in self._ranks]

    def _start(self) -> dict[Connection, multiprocessing.process.BaseProcess]:
        context, store_file = multiprocessing.get_context("fork"), f"{tempfile.mkdtemp()}/store"
        ranks: dict[Connection, multiprocessing.process.BaseProcess] = {}
        for rank in range(RANKS):
            ours, theirs = context.Pipe()
            ranks[ours] = context.Process(target=self._serve, args=(rank, store_file, theirs))
            ranks[ours].start()
            theirs.close()
        return ranks

    def _serve(self, rank: int, store_file: str, connection: Connection) -> None:
        die_with_parent()
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        if distributed.is_initialized():
            distributed.destroy_process_group()
        distributed.init_process_group("gloo", f"file://{store_file}", rank=rank, world_size=RANKS)
        while True:
            request, values = messages.loads(connection.recv_bytes())
            observation, tensors = self._observer.observe(
                Call.model_validate(request["call"]), values, launch=request["launch"]
            )
            connection.send_bytes(messages.encode(observation.model_dump(), tensors))
