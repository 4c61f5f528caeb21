"""The code in the articles is run, parsed, assembled or compiled."""

import os
import re
import shutil
import subprocess
import sys
import tomllib

import pytest

from knowledge import catalog
from knowledge.markup import Document

DOCUMENTS = {slug: Document(article.markdown) for slug, article in catalog.articles().items()}
SCRIPTS = {slug: blocks for slug, document in DOCUMENTS.items() if (blocks := document.code("python"))}
# One process for all, since importing torch takes longer than any example.
RUN_EACH = """
import pathlib, runpy, sys, traceback
for name in sys.argv[1:]:
    try:
        runpy.run_path(name, run_name="__main__")
        outcome = "ran"
    except BaseException:
        outcome = traceback.format_exc()
    pathlib.Path(name).with_suffix(".outcome").write_text(outcome)
"""


def blocks_of(language, *before):
    return [
        pytest.param(*before, block.text, id=f"{slug}:{block.line}")
        for slug, document in DOCUMENTS.items()
        for block in document.code(language)
    ]


def script_of(blocks):
    """Each line keeps its number, so a traceback points into the article."""
    script = ""
    for block in blocks:
        script += "\n" * (block.line - script.count("\n")) + block.text
    return script


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    wrong = Document("```python\nx = 1\n```\n\n```python\nassert x == 2\n```").code("python")
    scripts = {"a wrong one": wrong} | SCRIPTS
    for slug, blocks in scripts.items():
        (folder / f"{slug}.py").write_text(script_of(blocks), encoding="utf-8")  # Triton reads a kernel's file.
    environment = {"TRITON_INTERPRET": "1", "CUDA_VISIBLE_DEVICES": "", "PYTHONPATH": str(catalog.ROOT.parent)}
    command = [sys.executable, "-P", "-c", RUN_EACH, *(folder / f"{slug}.py" for slug in scripts)]
    subprocess.run(command, cwd=folder, env=os.environ | environment, check=True, timeout=600)
    return {path.stem: path.read_text() for path in folder.glob("*.outcome")}


@pytest.mark.parametrize("slug", SCRIPTS)
def test_python_runs(outcomes, slug):
    assert outcomes[slug] == "ran", outcomes[slug]


def test_a_wrong_example_fails_at_its_line(outcomes):
    assert re.search(r"line 6, .*AssertionError", outcomes["a wrong one"], re.DOTALL)


@pytest.mark.parametrize("source", blocks_of("toml"))
def test_toml_parses(source):
    assert tomllib.loads(source)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
@pytest.mark.parametrize(("name", "source"), [*blocks_of("cuda", "example.cu"), *blocks_of("ptx", "example.ptx")])
def test_cuda_and_ptx_compile(name, source, tmp_path):
    (tmp_path / name).write_text(source)
    subprocess.run(["nvcc", "-std=c++17", "-arch=sm_90a", "-cubin", name], cwd=tmp_path, check=True)
