"""Start a portal, submit examples over HTTP, and print each claim beside what was measured.

python -m benchmarks.claimed_against_measured qwen3-8b-h100 rms_norm/triton silu_mul/triton

For a vLLM target, give as --home one to which the engine has been added.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import portal
from kernels import operators, submission
from kernels.targets import TARGETS
from runner.results.comparison import compare
from runner.results.evidence import Evidence

_HEADROOM = (sys.executable, "-m", "portal.cli")
_IMPORTS = {"PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[1]), *filter(None, [os.getenv("PYTHONPATH")])])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("examples", nargs="+", metavar="OPERATOR/EXAMPLE")
    parser.add_argument("--home", type=Path, help="keep the portal's data here")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        portal.running(options.home or Path(folder), "--no-examples", command=_HEADROOM, environment=_IMPORTS) as site,
    ):
        for name in options.examples:
            operator, _, example = name.partition("/")
            kernel = submission.from_folder(operators.examples(operator)[example])
            manifest = kernel.files["kernel.toml"].replace(kernel.manifest.claim.target, options.target)
            started = time.monotonic()
            found = site.wait(site.submit(submission.Submission({**kernel.files, "kernel.toml": manifest})))
            print(f"\n{name} on {options.target}: {found['verdict']} after {time.monotonic() - started:.0f} s")
            records = [Evidence.model_validate(record) for record in found["evidence"]]
            for record in records:
                print(f"{record.rung:15}{record.status:13}{record.seconds:6.1f} s  {record.summary}")
                for table in record.tables if record.operator_seconds or record.workloads else ():
                    print(*(f"    {' | '.join(row)}" for row in [table.columns, *table.rows]), sep="\n")
            comparison = compare(kernel.manifest.claim, {record.rung: record for record in records})
            print(f"claimed {comparison.claimed_ceiling:.3f}×; f {comparison.share!r}; s {comparison.local_speedup}")
            print(comparison.explanation, records[-1].environment, sep="\n")


if __name__ == "__main__":
    main()
