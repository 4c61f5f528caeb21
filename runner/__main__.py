"""`python -m runner PROGRAM COMMAND ...` is the process to which `headroom` hands the commands that need no portal."""

import sys

from runner.cli import main

if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2:]))
