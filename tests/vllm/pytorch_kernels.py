"""PyTorch in a kernel's place, to see what a seat does round it."""

from benchmarks.corpus.edits import example


def stand_in(operator, code, **promises):
    """The files of a kernel for a CPU, whose entry is the function in `code` that has the operator's name."""
    manifest = example("rms_norm/c").manifest
    envelope = manifest.envelope.model_copy(update={"dtypes": ("float32", "bfloat16"), "layouts": ("rows",)} | promises)
    manifest = manifest.model_copy(
        update={"operator": operator, "entry": f"kernel.py:{operator}", "envelope": envelope}
    )
    return {"kernel.toml": manifest.to_toml(), "kernel.py": code}
