import sqlite3
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandError
from django.db import DatabaseError
from django.utils import timezone

from portal.backups import BackupError, services


class Command(BaseCommand):
    help = "Write the database and the files of HEADROOM_HOME to one file. The portal may be running."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, nargs="?", default=Path(), help="or a folder for it (default: this one)")

    def handle(self, *args: Any, file: Path, **options: Any) -> None:
        if file.is_dir():
            file /= f"headroom-{timezone.now():%Y-%m-%d-%H%M%S}.zip"
        try:
            services.back_up(file)
        except (BackupError, DatabaseError, OSError, sqlite3.Error) as error:
            raise CommandError(f"No backup was made. {error}") from None
        self.stdout.write(str(file))
