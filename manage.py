#!/usr/bin/env python3
"""Headroom's commands in a checkout. The first run sets up `.venv`; `test` runs the test suite."""

import os
import sys
from pathlib import Path

if sys.version_info < (3, 11):  # noqa: UP036
    sys.exit("Headroom needs Python 3.11 or later.")

from scripts import environment

if __name__ == "__main__":
    is_test = sys.argv[1:2] == ["test"]
    environment.enter(for_tests=is_test)
    if is_test:
        os.chdir(Path(__file__).parent)
        if "--all" in sys.argv:
            environment.vllm_python()
            environment.optional_python()
        os.environ.setdefault("PYTEST_XDIST_AUTO_NUM_WORKERS", "2")  # Unlike -n 2, this gives way to --pdb.
        os.execv(sys.executable, [sys.executable, "-m", "pytest", "-n", "auto", "--dist", "worksteal", *sys.argv[2:]])

    from portal.cli import main

    main("python3 manage.py")
