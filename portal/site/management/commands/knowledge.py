from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandError, call_command

from knowledge import catalog
from portal.core import links
from portal.library import checks, skill


class Command(BaseCommand):
    help = "Check the knowledge catalog, or export it for coding agents. No portal has to be running."
    requires_system_checks = ()  # They would repeat what `check` prints.

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        check = actions.add_parser("check", help="find dead links, orphan files and bad entries")
        check.add_argument("folder", nargs="?", type=Path, metavar="DIR", help="default: HEADROOM_KNOWLEDGE")
        export = actions.add_parser("export", help=f"write the Agent Skills folder DIR/{skill.NAME}")
        export.add_argument("folder", type=Path, metavar="DIR", help="where your agent looks for skills")

    def handle(self, *args: Any, action: str, folder: Path | None, **options: Any) -> None:
        if action == "export" and folder:
            self._export(folder)
        else:
            self._check([catalog.ROOT, folder] if folder else catalog.folders())

    def _check(self, folders: list[Path]) -> None:
        if problems := checks.problems(folders):
            self.stdout.write("\n".join(problems))
            raise SystemExit(1)
        self.stdout.write(f"No problems in {len(catalog.load(*folders).articles)} articles.")

    def _export(self, parent: Path) -> None:
        call_command("migrate", verbosity=0)
        try:
            self.stdout.write(str(skill.write(parent, links.absolute(""))))
        except OSError as error:
            raise CommandError(f"Cannot export: {error}.") from None
