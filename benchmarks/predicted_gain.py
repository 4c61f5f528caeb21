"""Print, for each example, the gain that its measured share `f` and speedup `s` predict, beside the served gain.

python -m benchmarks.predicted_gain qwen3-8b-h100 add_rms_norm/triton rope/triton
"""

import argparse
import secrets
from contextlib import closing

from benchmarks.corpus.edits import example
from kernels.targets import TARGETS
from runner.ladder.engines import engine_for
from runner.results.ceiling import measured_ceiling


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("examples", nargs="+", metavar="OPERATOR/EXAMPLE")
    options = parser.parse_args()
    for name in options.examples:
        engine = engine_for(target := TARGETS[options.target])
        with closing(engine.run(example(name), target, secrets.randbits(48), lambda doing: None)) as run:
            # The rungs are called directly, so that a kernel that the first rejects is still served.
            micro, gain = engine.rungs["microbenchmark"](run), run.measure_gain(run.required_gain).gain
        assert micro.share
        assert micro.operator_seconds
        speedup = micro.operator_seconds.speedup()
        predicted = measured_ceiling(micro.share, speedup).value
        print(
            f"{name} on {run.environment.device}: f {micro.share.value:.1%}, s {speedup.value:.2f}×, "
            f"predicted {predicted:.3f}×, served {gain}, off by {100 * (gain.value - predicted):+.1f} points"
        )
        print(*(f"    {' | '.join(row)}" for row in micro.tables[0].rows), sep="\n", flush=True)


if __name__ == "__main__":
    main()
