from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError
from django.db import DatabaseError

from portal.backups import BackupError, services


class Command(BaseCommand):
    help = "Fill HEADROOM_HOME and its database, SQLite or PostgreSQL, from a backup of this or an earlier release."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("source", type=Path, help="a backup, or the data folder of a stopped portal")
        parser.add_argument("--replace", action="store_true", help="move the present data aside, if there is any")

    def handle(self, *args: Any, source: Path, replace: bool, **options: Any) -> None:
        try:
            aside = services.restore(source, replace=replace)
        except (BackupError, DatabaseError, OSError) as error:
            raise CommandError(str(error)) from None
        self.stdout.write(f"Restored {source} into {settings.HOME}.")
        if aside:
            self.stdout.write(f"What was there is in {aside}, which can be restored in turn.")
