"""A small library of kernels, written the way real ones are, and an adapter for it."""

import subprocess

from tests.kernels import example

MANIFEST = """
title = "A library's norm"
operator = "rms_norm"
language = "triton"
entry = "adapter.py:rms_norm"

[source]
{source}

[envelope]
dtypes = ["bfloat16", "float32"]
layouts = ["contiguous"]
hardware = ["sm_90"]

[claim]
kind = "refactor"
target = "qwen3-0.6b-h100"
hypothesis = "It is as fast."
evidence = "None."
risks = "None."
falsifier = "It is slower."
"""
ADAPTER = """
from normlib.ops import norm

def rms_norm(x, weight, eps):
    return norm(weight, x, eps=eps)
"""
LIBRARY = {
    "normlib/__init__.py": 'from importlib.metadata import version\n__version__ = version("norm-lib")\n',
    "normlib/ops/__init__.py": "from .api import norm\nfrom normlib.ops.other import unrelated\n",
    "normlib/ops/api.py": (
        "import importlib, json, pathlib\n"
        "def norm(weight, x, *, eps):\n"
        "    import normlib.ops.impl.rows\n"
        '    importlib.import_module("normlib.checks").check(x)\n'
        '    json.loads((pathlib.Path(__file__).parent / "configs/E=8,name=H100.json").read_text())\n'
        "    return normlib.ops.impl.rows.rms_norm(x, weight, eps)\n"
    ),
    "normlib/ops/configs/E=8,name=H100.json": "{}",
    "normlib/ops/impl/rows.py": example("rms_norm/triton").files["kernel.py"],
    "normlib/ops/other.py": "def unrelated(): ...\n",
    "normlib/checks.py": "def check(x): ...\n",
    "normlib/training/__init__.py": "import a_package_that_nobody_has\n",
    "norm_lib-1.2.dist-info/METADATA": "Metadata-Version: 2.1\nName: norm-lib\nVersion: 1.2\n",
    "norm_lib-1.2.dist-info/LICENSE": "Free to use.\n",
    "norm_lib-1.2.dist-info/RECORD": "normlib/__init__.py,,\nnorm_lib-1.2.dist-info/LICENSE,,\n",
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


def adapter(folder, source='packages = ["normlib"]', code=ADAPTER):
    return write(folder, {"kernel.toml": MANIFEST.format(source=source), "adapter.py": code})


def commit(folder, files):
    """Commit files to a repository, which is made if need be, and return the hash."""
    git = ["git", "-C", write(folder, files), "-c", "user.name=A", "-c", "user.email=a@example.com"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Change"]):
        subprocess.run([*git, *command], check=True)
    return subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
