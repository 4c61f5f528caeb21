"""`headroom engine` tells this machine's runner and `verify` where an engine is installed."""

import click

from kernels.engine_flags import FlagError, read_permissions
from kernels.targets import ENGINES
from runner.cli.parameters import interpreter
from runner.cli.tree import CommandError
from runner.engine.environment import import_path
from runner.engine.installed import ADDABLE, installer
from runner.system.errors import InfrastructureError

_MOST_ALLOWED = 100
"""Each becomes one of the tags that a runner sends to the portal."""


class _Add(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Let one `--allow` take every word up to the next of this command's own, as those words look like options."""
        own = {*ADDABLE, *(name for each in self.get_params(ctx) for name in each.opts)}
        words: list[str] = []
        for word in args:
            goes_on = words[-2:-1] == ["--allow"] and word.partition("=")[0] not in own
            words += ["--allow", word] if goes_on else [word]
        return super().parse_args(ctx, words)


@click.group(no_args_is_help=False)
def engine() -> None:
    """Manage the engines that kernels are judged in."""


@engine.command(cls=_Add, epilog="Exit status: 0 added, 2 usage or an environment that cannot serve.")
@click.argument("name", type=click.Choice(ADDABLE, case_sensitive=False))
@click.option("--python", required=True, metavar="PATH", help="The interpreter, or its virtual environment.")
@click.option(
    "--allow", multiple=True, metavar="FLAG ...", help="The engine's flags that a target may carry. Without it, none."
)
def add(name: str, python: str, allow: tuple[str, ...]) -> None:
    """Try an environment that has the engine, and use it from now on."""
    try:
        allowed = read_permissions(allow)
    except FlagError as error:
        raise CommandError(str(error), 2) from None
    if len(allowed) > _MOST_ALLOWED:
        raise CommandError(f"At most {_MOST_ALLOWED} flags can be allowed.", 2)
    withdrawn = sorted(set(installer(name).allowed_flags()) - set(allowed))
    try:
        build = installer(name).add(interpreter(python), import_path(), allowed)
    except (InfrastructureError, OSError) as error:
        raise CommandError(str(error), 2) from None
    kind = "CPU" if build.device == "cpu" else "GPU"
    print(f"{ENGINES[name]} {build.version} now serves this machine's {kind} targets.")
    if allowed:
        print(f"A target may carry {', '.join(allowed)}.")
    if withdrawn:
        print(f"No longer allowed: {', '.join(withdrawn)}.")
