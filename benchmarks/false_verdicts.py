"""Count false passes and false rejections on the fault corpus, by the ladder and by KernelBench's default rule.

python -m benchmarks.false_verdicts [--at-once N] [--only passes|rejections]

That rule is one shape, five trials of inputs uniform in [0, 1) from a fixed seed, and `allclose` at 1e-4 for float32
or 1e-2 for 16 bits. Here it runs in our child, so it also gets poisoned memory, the limits and the check for a
patched clock. It does not get KernelBench's static checker.
"""

import argparse
import multiprocessing
from contextlib import closing

import torch

from benchmarks import corpus
from kernels.cases import Case
from kernels.contract import outputs_of
from kernels.submission import Submission
from kernels.targets import H100, TARGETS
from runner.hardware import machine
from runner.ladder.engines.transformers.context import TransformersRun
from runner.ladder.run import run_ladder
from runner.ladder.rungs import RUNGS
from runner.results.evidence import Status
from runner.sandbox.messages import Call, unpack
from runner.system.errors import Rejection

_TRIALS = 5
_LARGEST = 2**26


def ladder_status(kernel: Submission) -> str:
    evidence = list(run_ladder(kernel, TARGETS[kernel.manifest.claim.target], through="controls"))
    others = (record.status for record in evidence[: RUNGS.index("controls") + 1] if record.status != Status.PASS)
    return next(others, Status.PASS)


def kernelbench_status(kernel: Submission) -> str:
    with closing(TransformersRun(kernel, TARGETS[kernel.manifest.claim.target], 0, lambda doing: None)) as run:
        planner = run.load_planner()
        cases = [case for case in planner.parity() if planner.can_judge(case)]
        cases = [case for case in cases if planner.spec.elements(case.dims) <= _LARGEST] or [planner.sanitized({})[0]]
        case = max(cases, key=lambda case: case.dtype == "float32")  # KernelBench defaults to float32.
        torch.manual_seed(42)
        try:
            return Status.PASS if all(_is_close(run, case) for _ in range(_TRIALS)) else Status.FAIL
        except Rejection:
            return Status.FAIL


def _is_close(run: TransformersRun, case: Case) -> bool:
    oracle = run.load_checker().oracle
    inputs = {
        name: torch.rand_like(each) if name in oracle.spec.tensors else each
        for name, each in oracle.inputs(case).items()
    }
    call = Call(case=case, arguments=oracle.request(case)[0].arguments)
    got = unpack(run.start_harnesses()[-1].run_case("observe", call, inputs, launch=True)[1])
    expected = outputs_of(oracle.spec, oracle.contract.plain(*call.bind(inputs)), inputs)
    limit = 1e-4 if case.dtype == "float32" else 1e-2
    return len(got) == len(expected) and all(
        one.shape == other.shape and torch.allclose(one.double(), other.double().cpu(), atol=limit, rtol=limit)
        for one, other in zip(got, expected, strict=True)
    )


def both_statuses(kernel: Submission) -> tuple[str, str]:
    return ladder_status(kernel), kernelbench_status(kernel)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--at-once", type=int, default=2, help="kernels that are judged side by side")
    parser.add_argument("--only", choices=("passes", "rejections"), help="count one kind of false verdict")
    options = parser.parse_args()
    has_gpu = H100.kind in machine.kinds()
    wrong = {name: fault[0] for name, fault in (corpus.FAULTS | (corpus.GPU_FAULTS if has_gpu else {})).items()}
    right = corpus.EXAMPLES | corpus.HONEST | (corpus.GPU_HONEST if has_gpu else {})
    right = {name: kernel for name, kernel in right.items() if has_gpu or kernel.manifest.language in ("triton", "c")}
    print(f"On {machine.device_for(H100).name}", flush=True)
    with multiprocessing.get_context("fork").Pool(options.at_once, maxtasksperchild=1) as pool:
        for kind, kernels, expected in (
            ("passes", wrong, Status.FAIL),
            ("rejections", right, Status.PASS),
        ):
            if options.only not in (None, kind):
                continue
            verdicts = dict(zip(kernels, pool.map(both_statuses, kernels.values(), chunksize=1), strict=True))
            for column, rule in enumerate(("the ladder", "KernelBench's rule")):
                false = [
                    f"{name} ({statuses[column]})"
                    for name, statuses in verdicts.items()
                    if statuses[column] != expected
                ]
                print(f"False {kind} by {rule}: {len(false)} of {len(kernels)}", *false, sep="\n    ", flush=True)


if __name__ == "__main__":
    main()
