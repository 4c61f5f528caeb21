"""Putting the corpus's kernels through the ladder."""

import importlib
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

import tomli_w

from benchmarks.corpus.edits import example, wrapped
from kernels.heads import Checks, Head
from kernels.submission import Submission, from_texts
from kernels.targets import H100, TARGETS
from runner.engine.transformers.package import InstalledWheel
from runner.export.wheel import package_of
from runner.hardware import machine
from runner.ladder.run import run_ladder
from runner.results.evidence import Status

__all__ = [
    "DROPS_ONE",
    "HAS_HOPPER",
    "as_a_fix",
    "assert_rejected",
    "example",
    "in_pytorch",
    "installed",
    "run_rungs",
    "stopped_at",
    "wrapped",
]

HAS_HOPPER = machine.device_for(H100) != machine.cpu()
DROPS_ONE = ("i < count;", "i < count - (count % 4999 == 0);")
"""For `silu_mul/c`: a fault at a size that the ladder's own cases never try."""


def as_a_fix(*lines):
    """The edit that makes an example in float32 a fix, with these lines in its case."""
    case = "\n".join(["[case]", 'name = "whole chunks"', 'dtype = "float32"', *lines])
    return "[claim]", f'{case}\n[claim]\nkind = "fix"'


def run_rungs(kernel, through="determinism", **options):
    target = TARGETS[kernel.manifest.claim.target]
    return {record.rung: record for record in run_ladder(kernel, target, through=through, **{"seed": 1} | options)}


def stopped_at(evidence):
    """The record that ended a run, if one did."""
    return next((record for record in evidence.values() if record.status in (Status.FAIL, Status.INVALID)), None)


def assert_rejected(kernel, rung, words, **options):
    """By `rung` at the latest."""
    record = stopped_at(run_rungs(kernel, through=rung, **options))
    assert record is not None, "the kernel passed"
    assert record.status is Status.FAIL, record.failure
    assert words in record.failure.model_dump_json(), record.failure


def on_target(name, target, *changes):
    """An example whose claim is about this target, whichever it ships with."""
    return example(name, (f'target = "{example(name).manifest.claim.target}"', f'target = "{target}"'), *changes)


def in_pytorch(operator, files, entry=None, **envelope):
    """PyTorch in a kernel's place, to see what a head's wheel does round it."""
    manifest = example("rms_norm/c").manifest
    envelope = manifest.envelope.model_validate(manifest.envelope.model_dump() | {"layouts": ["contiguous"]} | envelope)
    changes = {"operator": operator, "entry": f"kernel.py:{entry or operator}", "envelope": envelope}
    return from_texts({"kernel.toml": manifest.model_copy(update=changes).to_toml(), **files}.items())


def installed(target, *kernels, checked=None):
    """A head's wheel in this process, under a name of its own. `checked` is the range of its last kernel."""
    head = Head.first(replace(target, name=uuid4().hex))
    for each in kernels:
        head = head.accepting(each, Checks(range=checked if each is kernels[-1] else None))
    package, site = package_of(head), Path(_site().name)
    package.install(site)
    importlib.invalidate_caches()
    return InstalledWheel(site, package.module)


@cache
def _site():
    return TemporaryDirectory(prefix="heads-")


def as_one_change(*kernels, target=None):
    """The kernels as one submission, with the first one's title and claim. Each one's files get a prefix."""
    first, files, tables = kernels[0].manifest, {}, []
    for number, kernel in enumerate(kernels, 1):
        files |= {f"k{number}_{name}": text for name, text in kernel.files.items() if name != "kernel.toml"}
        own = kernel.manifest.model_dump(
            mode="json", exclude_defaults=True, include={"operator", "language", "envelope"}
        )
        tables.append(own | {"entry": f"k{number}_{kernel.manifest.entry}"})
    claim = first.claim.model_dump(exclude_defaults=True) | {"target": target or first.claim.target}
    return Submission(files | {"kernel.toml": tomli_w.dumps({"title": first.title, "claim": claim, "kernels": tables})})
