"""The two commands' work."""

import logging
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp

from django.conf import settings
from django.core.management import call_command
from django.db import DatabaseError, connection
from django.utils import timezone

from portal.audit import log
from portal.backups import BackupError, archive, database, folder
from portal.backups.folder import KEY, PASSWORD, REPLACED
from portal.core import local, pairing
from portal.core.processes import runner_command
from runner.system.home import DATABASE, private_folder

logger = logging.getLogger(__name__)


def back_up(path: Path) -> None:
    """Write a backup. The portal may be running."""
    home = settings.HOME
    if path.exists():
        raise BackupError(f"{path} exists. Name another file.")
    if not path.parent.is_dir():
        raise BackupError(f"There is no folder {path.parent}.")
    if path.resolve().is_relative_to(home):
        raise BackupError(f"Keep the backup outside {home}, or it would be lost with it.")
    if not connection.introspection.table_names():
        raise BackupError(f"No portal has used {home} and its database. Check HEADROOM_HOME and HEADROOM_DATABASE_URL.")
    with folder.staging(home) as staged:
        # A file comes before its row and goes after it, so linking them on both sides of the instant misses none.
        folder.link_files(home, staged)
        database.snapshot(staged / DATABASE, on_start=lambda: folder.link_files(home, staged))
        database.drop_unsent(staged / DATABASE)
        archive.write(staged, path)
    if pairing.place() != pairing.OWN_FILE and not pairing.remembered(home):
        logger.warning(
            "%s is not known as the home of %s. If the portal has another HEADROOM_HOME, this backup lacks its files.",
            home,
            pairing.place(),
        )


@dataclass(frozen=True)
class Restored:
    replaced: list[Path]
    """The folders that keep what the home and its database held."""
    left: str | None
    """Where the home's data was until now, if that is another database than it has from now on."""


def restore(source: Path, *, replace: bool = False) -> Restored:
    """Restore from a backup or a data folder, and pair the home with the database of this process."""
    home, left = settings.HOME, pairing.other_place()
    if connection.vendor == "sqlite" and pairing.place() != pairing.OWN_FILE:
        raise BackupError("SQLite is restored into the home's own file. Unset HEADROOM_DATABASE_URL.")
    if left and connection.vendor == "sqlite" and not replace:
        raise BackupError(
            f"{home} already holds data, in {left}. Set HEADROOM_DATABASE_URL, or add --replace to move to SQLite."
        )
    try:
        with local.only_portal(), folder.staging(home) as staged:
            is_in_use = _is_in_use(home)
            if is_in_use and not replace:
                raise BackupError(
                    f"{home} or its database already holds data. Restore into an empty one, or add --replace, "
                    f"which keeps the present data under {home / REPLACED}."
                )
            _stage(source, staged)
            replaced = _put_in_place(staged, home, is_in_use or bool(left))
    except local.AlreadyRunning:
        raise BackupError(f"A portal is running on {home}. Stop it first.") from None
    log.record(log.Kind.DATA, f"restored the backup {source.name!a}")
    return Restored(replaced, None if left == pairing.OWN_FILE else left)


def _is_in_use(home: Path) -> bool:
    try:
        return database.has_data() or any(name != Path(KEY) for name in _present_files(home))
    except (BackupError, DatabaseError):
        if connection.vendor != "sqlite":
            raise
        return True  # It is damaged or from a later release, which may be the reason for restoring.


def _present_files(home: Path) -> list[Path]:
    return [*folder.files(home), *([Path(PASSWORD)] if (home / PASSWORD).exists() else [])]


def _stage(source: Path, staged: Path) -> None:
    """Unpack and migrate it, so that whatever is wrong with it shows before anything is touched."""
    if not source.is_dir():
        archive.unpack(source, staged)
    known = pairing.remembered(source if source.is_dir() else staged)
    if known and known.place != pairing.OWN_FILE:
        raise BackupError(
            f"{source} is the home of a portal whose data is in {known.place}. Make a backup of that portal, and "
            f"restore the backup. To restore a SQLite file that it had before, delete its {pairing.FILE}."
        )
    if source.is_dir():
        if not (source / DATABASE).is_file():
            raise BackupError(f"{source} is no data folder of Headroom: it holds no {DATABASE}.")
        folder.copy([*folder.files(source), *folder.database_files(source)], source, staged)
    database.check(staged / DATABASE)
    # In a process of its own, since migrations and their receivers use the default database.
    _, environment = runner_command("headroom")
    environment |= {"HEADROOM_HOME": os.fspath(staged), "HEADROOM_DATABASE_URL": ""}
    command = [sys.executable, "-P", "-m", "django", "migrate", "--settings=portal.site.settings", "--verbosity=0"]
    if (migrating := subprocess.run(command, env=environment, capture_output=True, text=True)).returncode:
        raise BackupError(f"The backup's database cannot be migrated:\n{migrating.stderr[-2000:]}")


def _put_in_place(staged: Path, home: Path, is_in_use: bool) -> list[Path]:
    """Exchange the data, and return the folders that keep the old. Each is a home that can be restored in turn."""
    old, new, replaced = _present_files(home), list(folder.files(staged)), []
    if connection.vendor == "sqlite":
        connection.close()
        old, new = old + folder.database_files(home), new + folder.database_files(staged)
    else:
        if database.has_data():
            replaced.append(_new_aside())
            database.snapshot(replaced[0] / DATABASE)
        call_command("migrate", verbosity=0)
        database.load(staged / DATABASE)
        if pairing.has_unused_file():  # Left in the home, it would pass for the portal's data.
            replaced.append(_new_aside())
            folder.move(folder.database_files(home), home, replaced[-1])
    if is_in_use and not replaced:
        replaced.append(_new_aside())
    folder.move(old, home, replaced[0] if replaced else Path(mkdtemp(dir=staged)))
    folder.move(new, staged, home)
    pairing.record()
    return replaced


def _new_aside() -> Path:
    return Path(mkdtemp(prefix=f"{timezone.now():%Y-%m-%d-%H%M%S}-", dir=private_folder(REPLACED)))
