"""Makes a test kernel by editing a shipped example."""

from collections.abc import Mapping

from kernels import operators, submission
from kernels.submission import Submission
from runner.results.ladder import Rung

Edit = tuple[str, str]
Fault = tuple[Submission, Rung, str]
"""A fault is a kernel, the last rung that may reject it, and words that the failure must contain."""


def example(name: str, *edits: Edit, files: Mapping[str, str] | None = None) -> Submission:
    """Load the example `operator/folder` with edits. Each edit is (old, new), and must apply to exactly one file."""
    operator, folder = name.split("/")
    texts = dict(submission.from_folder(operators.examples(operator)[folder]).files)
    for old, new in edits:
        [holder] = [name for name, text in texts.items() if old in text]
        texts[holder] = texts[holder].replace(old, new)
    return submission.from_texts({**texts, **(files or {})}.items())


def wrapped(name: str, code: str, *edits: Edit) -> Submission:
    """Load an example with the function `entry` in `code` as its entry point. `right` is the example's own function."""
    operator = name.partition("/")[0]
    header = f"import os, sys, threading, time, warnings\nimport torch\nfrom kernel import {operator} as right\n"
    plain = "def plain(x, w, eps):\n    return torch.nn.functional.rms_norm(x, w.shape, w, eps)\n"
    entry = (f"kernel.py:{operator}", "wrapper.py:entry")
    return example(name, entry, *edits, files={"wrapper.py": f"{header}{plain}{code}\n"})
