"""Serve a head of all the tuned kernels against the first head, and against torch.compile with the tuned attention.

python -m benchmarks.tuned_head qwen3-8b-h100
"""

import argparse
import random
from contextlib import ExitStack, closing
from dataclasses import replace
from statistics import median

from kernels import operators, submission
from kernels.heads import Head
from kernels.targets import TARGETS, Target
from runner import card, machine
from runner.arms import Arms
from runner.children import Children
from runner.scenario import Block, Scenario, paired

_ROUNDS, _SHORT_OUTPUT = 6, 24


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("--no-compile", action="store_true", help="leave out torch.compile, which takes a minute")
    options = parser.parse_args()
    target = TARGETS[options.target]
    environment, workload = machine.environment(target.hardware), replace(target.workload, blocks=_ROUNDS)
    served = [name for name in operators.names() if operators.spec(name).served(target)]
    names = [name for name in served if "tuned" in operators.examples(name)]
    heads = {"the tuned head": _head(target, names), "the first head": Head.first(target)}
    if not options.no_compile:
        heads["torch.compile with the tuned attention"] = _head(replace(target, compiles=True), ["attention_decode"])
    device, scenario = machine.device_of(environment), Scenario(target.model.vocab, random.Random(), lambda doing: None)

    with ExitStack() as stack:
        families = [stack.enter_context(closing(Children(device))) for _ in heads]
        tuned, *others = (
            Arms(head, None, children, scenario.progress)
            for head, children in zip(heads.values(), families, strict=True)
        )
        sides = [tuned.head, *(arms.head for arms in others)]
        scenario.warm_up(workload, sides)
        with card.undisturbed(device, children=len(sides)):
            rounds = scenario.interleave(workload, sides, lambda rounds: False)
        print(f"{target.name} on {environment.device}, {workload.label}")
        for name, side in zip(heads, sides, strict=True):
            blocks = [block.latencies for block in rounds[side]]
            gain = f"; the tuned head has {paired(rounds[side], rounds[tuned.head]).speedup()} of that"
            print(
                f"{name}: {sum(each.tokens for each in blocks) / sum(each.seconds for each in blocks):,.0f} tokens/s, "
                f"{median(each.first_token[0] for each in blocks) * 1e3:.1f} ms to the first token, "
                f"{_step(rounds[side]) * 1e3:.3f} ms a step{gain * (side != tuned.head)}",
                flush=True,
            )
        for children in families[1:]:  # The teacher needs their memory.
            children.close()
        size, bandwidth = _bytes_in_a_step(target), tuned.roofline().bytes_per_second
        print(f"A step reads {size / 1e9:.2f} GB: {size / bandwidth * 1e3:.3f} ms at {bandwidth / 1e9:,.0f} GB/s")
        print(tuned.teacher.compare(rounds[sides[1]][-1].requests, rounds[tuned.head][-1].requests), flush=True)

        short = replace(workload, output_tokens=min(workload.output_tokens, _SHORT_OUTPUT), blocks=4)
        fused = {part for name in names for part in operators.spec(name).fuses}
        without = {name: tuned.without(name, everywhere=True) for name in [*names, "lm_head"] if name not in fused}
        scenario.warm_up(short, [tuned.head, *without.values()])
        rounds = scenario.interleave(short, [tuned.head, *without.values()], lambda rounds: False)
        for name, side in without.items():
            change = abs(_step(rounds[tuned.head]) - _step(rounds[side]))
            print(f"{name} by {target.share_method}: {change * 1e3:.3f} ms a step")


def _head(target: Target, names: list[str]) -> Head:
    kernels = [dict(submission.from_folder(operators.examples(name)["tuned"]).files) for name in names]
    return Head(target=target, number=len(kernels), kernels=tuple(kernels))


def _step(blocks: list[Block]) -> float:
    return median(seconds for block in blocks for seconds in block.latencies.per_token)


def _bytes_in_a_step(target: Target) -> int:
    """Each weight of a dense model once, and the keys and values of the average step."""
    model, workload = target.model, target.workload
    cached = 2 * workload.concurrency * workload.request_tokens(is_decode=True) * model.kv_heads * model.head_dim
    return target.element_bytes * (model.layers * (model.layer_parameters + cached) + model.vocab * model.hidden)


if __name__ == "__main__":
    main()
