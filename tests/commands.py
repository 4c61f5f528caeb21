"""Runs the portal's commands in the test's own process, and so on the test's database."""

import io
from contextlib import redirect_stderr, redirect_stdout

from portal import cli
from runner.cli.tree import run


def command(*arguments, status=0):
    """Check the exit status, and return stdout if it is 0, or else stderr."""
    assert arguments[0] not in cli.runner_cli.COMMANDS, "It would replace this process. Use runner.cli.main."
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        assert run(cli.headroom, "headroom", list(map(str, arguments))) == status, err.getvalue()
    return (err if status else out).getvalue()
