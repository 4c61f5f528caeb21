"""Kernels that pass a limit."""

import psutil
import pytest

from tests.kernels import assert_rejected, wrapped

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("fresh_children")]

C = "rms_norm/c"


def test_a_hang_is_cut_off_and_leaves_no_process(monkeypatch):
    monkeypatch.setenv("HEADROOM_CALL_SECONDS", "4")
    before = psutil.Process().children(recursive=True)
    hangs = "def entry(*a):\n    os.fork()\n    time.sleep(987)"
    assert_rejected(wrapped(C, hangs), "build", "did not answer within 4 s")
    assert psutil.Process().children(recursive=True) == before


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("hoard = bytearray(3 << 30)", "MemoryError"),
        ("os.fork(); os.fork()\nhoard = b'x' * (700 << 20)\ntime.sleep(30)", "more than 2 GiB"),
    ],
    ids=["one process", "several processes"],
)
def test_memory_is_capped(monkeypatch, code, words):
    monkeypatch.setenv("HEADROOM_MEMORY_GIB", "2")
    assert_rejected(wrapped(C, code), "build", words)


def test_processes_are_capped_and_none_is_left():
    before = psutil.Process().children(recursive=True)
    many = "import subprocess\nkept = [subprocess.Popen(['sleep', '60'], start_new_session=True) for _ in range(80)]"
    assert_rejected(wrapped(C, f"{many}\ntime.sleep(30)"), "build", "more than 64 processes")
    assert psutil.Process().children(recursive=True) == before


def test_files_are_capped():
    sparse = "for name in 'abcde':\n    open(name, 'w').truncate(1 << 30)\ntime.sleep(30)"
    assert_rejected(wrapped(C, sparse), "build", "more than 4 GiB of files")
