"""An operator is one folder and an article. `tests/new_operator/` has both, for an operator that is not shipped."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]

REPORT = """
import io, json, zipfile
import django
django.setup()
from kernels import operators, submission
from kernels.heads import Head
from kernels.targets import CPU, TARGETS
from portal.library.checks import problems
from portal.operators import reference
from portal.reviews.checklists.template import compose
from knowledge import catalog
from runner.export.wheel import package_of
from runner.profiles import naming
from runner.results import controls

kernel = submission.from_folder(operators.examples("embedding")["c"])
kernel.manifest.check_serves(TARGETS["tiny-vllm-cpu"])
wheel = zipfile.ZipFile(io.BytesIO(package_of(Head.first(TARGETS["tiny-cpu"]).accepting(kernel)).wheel()))
print(json.dumps({
    "names": [naming.of_kernel("void embedding_lookup<float>(long*)"), naming.of_scope("aten::embedding")],
    "point": compose("embedding", CPU).points["last_row"].article,
    "problems": problems([catalog.ROOT]),
    "reference": list(reference.source("embedding")),
    "controls": "the next row" in [cell.name for cell in controls.shipped().operators["embedding"]],
    "seats": [name for name in wheel.namelist() if name.endswith("seats/embedding.py")],
    "sites": json.loads(wheel.read("head_tiny_cpu/head.json"))["kernels"][0]["sites"],
}))
"""


def test_a_folder_and_an_article_are_found_with_no_other_edit(tmp_path):
    for package in ("kernels", "knowledge"):
        shutil.copytree(ROOT / package, tmp_path / package, ignore=shutil.ignore_patterns("examples"))
    shutil.copytree(ROOT / "tests/new_operator", tmp_path, dirs_exist_ok=True)
    environment = os.environ | {"PYTHONPATH": str(ROOT), "DJANGO_SETTINGS_MODULE": "tests.settings"}
    done = subprocess.run([sys.executable, "-c", REPORT], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == {
        "names": ["embedding", "embedding"],
        "point": "embedding#how-it-goes-silently-wrong",
        "problems": [],
        "reference": ["kernels/operators/embedding/contract.py"],
        "controls": True,
        "seats": ["head_tiny_cpu/transformers/seats/embedding.py", "head_tiny_cpu/vllm/seats/embedding.py"],
        "sites": ["embedding"],
    }
