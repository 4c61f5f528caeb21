"""The command tree as a whole. Each command's own work is tested beside the code that does it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import click
import pytest
from django.core.management import get_commands

from kernels.heads import Head
from kernels.targets import TARGETS
from portal import __version__, cli
from portal.core.processes import runner_command
from portal.site.commands import builtin
from runner import cli as runner_cli
from tests.commands import command

ROOT = Path(__file__).parents[2]

DOCUMENTED = {
    "": "--version",
    "submit": "--url --review --pull-request --same-review --before --after --summary --json --timeout --no-wait "
    "--require",
    "verify": "--json --through --target --head --seed",
    "import": "--out --target --exact-sizes",
    "profile": "--json",
    "package": "--into",
    "search": "--json",
    "knowledge check": "",
    "knowledge export": "",
    "up": "--port --host --no-examples --no-runner",
    "doctor": "--no-runner --json",
    "add_runner": "",
    "remove_runner": "",
    "runner": "--gpu --checks-only",
    "engine add": "--python --allow",
    "controls": "--json --seed",
    "backup": "",
    "restore": "--replace",
    "export_reviews": "--target --name --model-written",
    "import_reviews": "--name --replace --yes",
    "remove_import": "--yes",
    "samples load": "--yes",
    "samples remove": "--yes",
    "field_rejections load": "",
    "field_rejections remove": "--yes",
    "changepassword": "username",
    "check": "--deploy",
    "migrate": "",
}

# One process tries every command, since starting one for each would take a minute.
TRY_ALL = """
import contextlib, io, json, sys
from portal.cli import headroom
from runner import cli
from runner.cli.tree import run

def outcome(arguments):
    is_runners = arguments[0] in cli.COMMANDS
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()) as err:
        try:
            status = cli.main("headroom", arguments) if is_runners else run(headroom, "headroom", arguments)
        except SystemExit as stop:
            status = stop.code
    return status, out.getvalue(), err.getvalue()

print(json.dumps({each: outcome(each.split()) for each in sys.argv[1:]}))
assert "torch" not in sys.modules
"""


def paths(group, above=()):
    yield " ".join(above)
    if isinstance(group, click.Group):
        context = click.Context(group)
        for name in group.list_commands(context):
            yield from paths(group.get_command(context, name), (*above, name))


def python(*arguments, cwd=ROOT, **variables):
    environment = os.environ | {"PYTHONPATH": str(ROOT)} | {name: str(value) for name, value in variables.items()}
    return subprocess.run([sys.executable, *arguments], cwd=cwd, env=environment, capture_output=True, text=True)


def test_every_command_has_help_and_refuses_an_unknown_option_without_torch_or_a_home(tmp_path):
    tree = list(paths(cli.headroom))
    assert set(DOCUMENTED) <= set(tree)
    helps = [f"{path} --help" for path in (*tree, *builtin.names())]
    mistakes = [f"{path} --no-such-option" for path in tree] + ["no-such-command", "engine no-such", "knowledge"]
    done = python("-c", TRY_ALL, *helps, *mistakes, "--version", HEADROOM_HOME=tmp_path / "home")
    assert done.returncode == 0, done.stderr
    outcomes = json.loads(done.stdout)
    for line in helps:
        status, out, err = outcomes[line]
        path = line.removesuffix(" --help")
        assert (status, err, out.lower().startswith(f"usage: headroom {path}")) == (0, "", True), line
        assert [flag for flag in DOCUMENTED.get(path, "").split() if flag not in out] == [], line
    for line in mistakes:
        status, out, err = outcomes[line]
        assert (status, out, err.splitlines()[-1].startswith("Error: ")) == (2, "", True), line
    assert outcomes["--version"] == [0, f"headroom {__version__}\n", ""]
    assert not (tmp_path / "home").exists()


def test_the_list_of_commands_imports_none_of_them():
    blocked = "import sys; sys.modules.update(django=None, pydantic=None); from portal.cli import main; main()"
    done = python("-c", blocked)
    assert done.returncode == 0, done.stderr
    assert [name for name in cli.headroom.entries if f"\n  {name} " not in done.stdout] == []


def test_help_lists_the_commands_of_every_installed_app():
    listed = command("help").partition("All of Django's commands:")[2].replace(",", "").split()
    assert {*listed, "test"} == set(get_commands())


def test_a_runners_command_imports_nothing_from_the_current_folder(tmp_path):
    (tmp_path / "numpy.py").write_text("raise SystemExit(9)")
    done = python("-m", "portal.cli", "profile", "none.json", cwd=tmp_path)
    assert (done.returncode, done.stderr.startswith("Error: none.json: ")) == (2, True), done.stderr


def test_a_runner_is_not_given_the_portals_secrets(monkeypatch):
    for name in ("HEADROOM_DATABASE_URL", "HEADROOM_OIDC_CLIENT_SECRET", "HEADROOM_SMTP_PASSWORD"):
        monkeypatch.setenv(name, "hush")
    assert "hush" not in runner_command("headroom", "runner")[1].values()


@pytest.mark.parametrize(
    ("variables", "words"),
    [({"HEADROOM_READING": "shut"}, "HEADROOM_READING must be"), ({"HEADROOM_HOME": __file__}, "File exists")],
)
def test_a_bad_setting_is_an_error_like_any_other(variables, words):
    done = python("-m", "portal.cli", "search", "rope", **variables)
    assert (done.returncode, done.stderr.startswith("Error: "), words in done.stderr) == (1, True, True), done.stderr


@pytest.mark.django_db
def test_changepassword_resets_a_password(django_user_model, monkeypatch):
    user = django_user_model.objects.create_user("ada")
    monkeypatch.setattr("getpass.getpass", lambda prompt: "a new long password")
    assert "changed successfully" in command("changepassword", "ada")
    user.refresh_from_db()
    assert user.check_password("a new long password")
    assert command("changepassword", "nobody", status=1) == "Error: user 'nobody' does not exist\n"


def test_options_that_exclude_each_other_are_a_usage_error(tmp_path, capsys):
    folder = str(ROOT / "kernels/operators/rms_norm/examples/c")
    assert "not both" in command("submit", folder, "--no-wait", "--require", "eligible", status=2)
    (tmp_path / "head.json").write_text(Head.first(TARGETS["tiny-cpu"]).model_dump_json())
    assert (
        runner_cli.main("headroom", ["verify", folder, "--target", "TINY-CPU", "--head", f"{tmp_path}/head.json"]) == 2
    )
    assert "not both" in capsys.readouterr().err
