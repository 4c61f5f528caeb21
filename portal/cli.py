"""The root of the command tree, which both `headroom` and `python3 manage.py` run."""

import os
import sys

import click

from portal import __version__
from portal.core.processes import runner_command
from runner import cli as runner_cli
from runner.cli.tree import Entry, LazyGroup, run


def _site(path: str, summary: str) -> Entry:
    return Entry(f"portal.site.commands.{path}", summary)


_SECTIONS = {
    "Work on a kernel": {
        "submit": Entry("portal.client.command:submit", "Upload a submission to a portal, and follow its run."),
        **runner_cli.KERNEL_COMMANDS,
        "search": _site("search:search", "Search rejections, reviews, comments and articles."),
        "knowledge": _site("knowledge:knowledge", "Check articles, or export them for coding agents."),
    },
    "Run a portal and its runners": {
        "up": _site("up:up", "Start the portal, its background tasks and a local runner."),
        "doctor": _site("doctor:doctor", "Try what this host needs, and say how to mend it."),
        "add_runner": _site("runners:add_runner", "Make a token for a runner on another machine."),
        "remove_runner": _site("runners:remove_runner", "Revoke a runner's token."),
        "recheck": _site("rechecks:recheck", "Put accepted kernels through today's checks."),
        **runner_cli.MACHINE_COMMANDS,
    },
    "Move a portal's data": {
        "backup": _site("backups:backup", "Write all data to one file, even while the portal runs."),
        "restore": _site("backups:restore", "Read a backup into SQLite or PostgreSQL."),
        "export_reviews": _site("bundles:export_reviews", "Write reviews, with their evidence, to a bundle."),
        "import_reviews": _site("bundles:import_reviews", "Add a bundle's reviews as history."),
        "remove_import": _site("bundles:remove_import", "Remove an imported bundle."),
        "samples": _site("bundles:samples", "Load or remove the sample history."),
        "field_rejections": _site("bundles:field_rejections", "Load or remove the rejections of other projects."),
    },
    "Django's commands": {
        "changepassword": _site("builtin:changepassword", "Reset a user's password."),
        "check": _site("builtin:check", "Check the settings. Add --deploy for a public portal."),
        "migrate": _site("builtin:migrate", "Bring the database up to date."),
        "help": _site("builtin:help_", "List Django's other commands, or explain a command."),
    },
}


class _Root(LazyGroup):
    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if command := super().get_command(ctx, cmd_name):
            return command
        from portal.site.commands import builtin

        return builtin.DjangoCommand(cmd_name) if cmd_name in builtin.names() else None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        """Hand a runner's command over to a process of its own, before any of its code is imported in this one."""
        if args[0] in runner_cli.COMMANDS and not ctx.resilient_parsing:
            os.execve(sys.executable, *runner_command(str(ctx.info_name), *args))
        return super().resolve_command(ctx, args)


@click.group(cls=_Root, sections=_SECTIONS, invoke_without_command=True)
@click.version_option(__version__, message="headroom %(version)s")
@click.pass_context
def headroom(ctx: click.Context) -> None:
    """Review GPU kernel changes for LLM serving. State is kept under HEADROOM_HOME, by default ~/.headroom."""
    if ctx.invoked_subcommand is None:
        print(ctx.get_help())


def main(program: str = "headroom") -> None:
    sys.exit(run(headroom, program, sys.argv[1:]))


if __name__ == "__main__":
    main()
