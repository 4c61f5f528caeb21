"""Time plain `vllm serve` with a head's wheel, against stock vLLM and against vLLM with its optional fusions on.

python -m benchmarks.plain_vllm qwen3-8b-vllm-h100 --workload 8 128 128 --workload 1 128 128
python -m benchmarks.plain_vllm qwen3-30b-a3b-vllm-h100 --moe-config FOLDER    # from benchmarks.decode.moe_config
python -m benchmarks.plain_vllm qwen3-8b-vllm-h100 --empty    # an empty head's wheel generates stock's code

It uses the vLLM that `headroom engine add` recorded. Every layer has weights of its own. Servers that fit on the card
together alternate block by block, and the others follow in turn with the same prompts.
"""

import argparse
import json
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import islice
from operator import truediv
from pathlib import Path
from statistics import fmean, median

from benchmarks.plain_vllm.server import GREEDY, SAMPLED, Server, Side, serving
from kernels.heads import Head
from kernels.targets import BLOCK_TOKENS, TARGETS, Target, Workload
from runner.benchmark.scenario import alternating
from runner.cli.parameters import read_head
from runner.engine.vllm import installation
from runner.engine.vllm.server import context_of
from runner.hardware import machine

HEADS = Path(__file__).parents[1] / "heads"
STOCK, HEAD, BEST = "stock", "head", "best"
_MODES = {"sampled": SAMPLED, "greedy": GREEDY}
_FUSIONS = {"pass_config": {"enable_qk_norm_rope_fusion": True}}
"""Of vLLM's optional fusions, this is the only one for an unquantised model on one NVIDIA GPU."""
_WORKING_BYTES, _SPARE_TOKENS = 3 * 2**30, 1024
_PAST_THE_GRAPHS = 600
"""vLLM has CUDA graphs for steps of up to 512 tokens."""

Times = defaultdict[tuple[Workload, str, str], list[float]]
"""The seconds of each block, by workload, mode and side."""


def sides_for(head: Head, moe_config: Path | None) -> list[Side]:
    tuned = {"VLLM_TUNED_CONFIG_FOLDER": str(moe_config.resolve())} if moe_config else {}
    return [Side(STOCK), Side(HEAD, head), Side(BEST, None, ["--compilation-config", json.dumps(_FUSIONS)], tuned)]


def cache_bytes(target: Target, workloads: Sequence[Workload]) -> int:
    held = (each.concurrency * (each.prompt_tokens + each.output_tokens + BLOCK_TOKENS) for each in workloads)
    return (max([context_of(target), *held]) + _SPARE_TOKENS) * target.token_bytes


def measure(target: Target, sides: Sequence[Side], workloads: Sequence[Workload]) -> Iterator[str]:
    size, times = cache_bytes(target, workloads), Times(list)
    each_server = target.model.weight_bytes(target.element_bytes) + size + _WORKING_BYTES
    at_once = max(target.hardware.memory_bytes // each_server, 1)
    with ExitStack() as stack:
        servers = [(side.name, stack.enter_context(serving(target, side, size))) for side in sides]
        for first in range(0, len(servers), at_once):
            group = dict(servers[first : first + at_once])
            start(list(group.values()))
            for workload in workloads:
                take_turns(target, workload, group, times)
            if HEAD in group:
                yield from (line for line in group[HEAD].log.splitlines() if "seat" in line or "falls back" in line)
            if STOCK in group and target.model.experts:
                count = distinct_experts(target, workloads[0], group[STOCK])
                yield f"A decode step uses {count:.1f} of a layer's {target.model.experts} experts."
            for server in group.values():
                server.end()
    yield from results(workloads, [side.name for side in sides], times)


def start(servers: Sequence[Server]) -> None:
    for server in servers:
        server.load()
    for server in servers:
        server.wait()


def _prompts(target: Target, workload: Workload, draw: random.Random) -> list[list[int]]:
    return [draw.choices(range(target.model.vocab), k=workload.prompt_tokens) for _ in range(workload.concurrency)]


def take_turns(target: Target, workload: Workload, group: dict[str, Server], times: Times) -> None:
    for mode, settings in _MODES.items():
        draw = random.Random(f"{workload.label} {mode}")  # No block finds its prompts in the prefix cache.
        warm_up = _prompts(target, workload, draw)
        for server in group.values():
            server.seconds(warm_up, min(workload.output_tokens, 32), settings)
        for order in islice(alternating(list(group)), workload.blocks):
            prompts = _prompts(target, workload, draw)
            for name in order:
                times[workload, mode, name].append(group[name].seconds(prompts, workload.output_tokens, settings))


def results(workloads: Sequence[Workload], names: Sequence[str], times: Times) -> Iterator[str]:
    """Compare the median blocks. A server compiles some kernels at their first use, which would flatter the others."""
    for workload in workloads:
        for mode in _MODES:
            seconds = {name: median(times[workload, mode, name]) for name in names}
            tokens = workload.concurrency * workload.output_tokens
            rates = ", ".join(f"{name} {tokens / each:,.0f}" for name, each in seconds.items())
            yield f"{workload.label}, {mode}, {workload.blocks} blocks: {rates} tokens/s"
            for name in [each for each in names if each != HEAD]:
                ratios = list(map(truediv, times[workload, mode, name], times[workload, mode, HEAD]))
                spread = f"from {min(ratios):.3f} to {max(ratios):.3f} by block"
                yield f"    over {name}: {seconds[name] / seconds[HEAD]:.3f}×, {spread}"


def distinct_experts(target: Target, workload: Workload, server: Server) -> float:
    """Count the experts that a layer reads in an average decode step.

    A graph's replay runs no Python. So the tokens of a block are read again as prompts, and routed as they were.
    """
    prompts = _prompts(target, workload, random.Random(0))
    body = {"max_tokens": workload.output_tokens, "ignore_eos": True, "return_token_ids": True, **SAMPLED}
    answers = server.post("/v1/completions", prompt=prompts, **body)["choices"]
    server.post("/collective_rpc", method="watch_routers")
    used = defaultdict[tuple[int, int], set[int]](set)
    for answer in answers:
        tokens = prompts[answer["index"]] + answer["token_ids"]
        server.post("/v1/completions", prompt=tokens + [0] * _PAST_THE_GRAPHS, max_tokens=1, cache_salt="again")
        [layers] = server.post("/collective_rpc", method="take_choices")["results"]
        for layer, choices in enumerate(layers[: target.model.layers]):
            for step in range(workload.prompt_tokens, len(tokens) - 1):
                used[layer, step].update(choices[step])
    return fmean(map(len, used.values()))


def compare_empty_head(target: Target) -> None:
    """Compare the kernels that vLLM generates with an empty head's wheel and without it.

    Two layers are enough, since the others repeat their code. Each server compiles into a cache of its own.
    """
    target = replace(target, model=replace(target.model, layers=2))
    size, empty = cache_bytes(target, []), Side("empty", Head.first(target))
    with serving(target, Side(STOCK), size) as stock, serving(target, empty, size) as wheel:
        start([stock, wheel])
        assert f"{target.first_head} holds no kernels" in wheel.log
        theirs, ours = stock.generated(), wheel.generated()
        print(f"Stock generates {len(theirs)} kernels and the wheel {len(ours)}, of which {len(theirs & ours)} alike.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("target", choices=[name for name, target in TARGETS.items() if target.seats_in_vllm])
    parser.add_argument("--head", metavar="FILE", help="by default, the target's in benchmarks/heads/")
    parser.add_argument("--workload", type=int, nargs=3, action="append", metavar=("REQUESTS", "IN", "OUT"))
    parser.add_argument("--blocks", type=int, default=6, help="for each workload, sampled and again greedy")
    parser.add_argument("--moe-config", type=Path, metavar="FOLDER", help="a tuned config, for vLLM at its best")
    parser.add_argument("--empty", action="store_true", help="compare the code generated with an empty head's wheel")
    options = parser.parse_args()
    target = TARGETS[options.target]
    build = installation.find("cuda" if target.hardware.is_gpu else "cpu").build
    lacking = f" without {' and '.join(build.missing)}" * bool(build.missing)
    print(f"{target.model.label} in vLLM {build.version}{lacking}, on {machine.environment(target.hardware).device}")
    if options.empty:
        compare_empty_head(target)
        return
    own = target.workload
    sizes = options.workload or [(own.concurrency, own.prompt_tokens, own.output_tokens)]
    workloads = [Workload(requests, prompt, output, options.blocks) for requests, prompt, output in sizes]
    head = read_head(options.head or str(HEADS / f"{target.name}.json"))
    for line in measure(target, sides_for(head, options.moe_config), workloads):
        print(line, flush=True)


if __name__ == "__main__":
    main()
