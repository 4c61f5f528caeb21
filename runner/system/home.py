"""Locates the folder in which Headroom keeps its data, and keeps that data from the machine's other users.

The home may hold other files too, and may be open to others for their sake. So each of Headroom's entries in it is
private by itself. The umask is left alone, since it also governs what a command exports or downloads for its user.
"""

import logging
import os
import stat
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path

logger = logging.getLogger(__name__)

DATABASE = "headroom.sqlite3"
_ENTRIES = (
    *(f"{DATABASE}*", "database.json", "secret-key", "initial-password", "portal.json", "controls.json"),
    *(
        "broker",
        "cache",
        "engines",
        "environments",
        "profiles",
        "replaced",
        "scratch",
        "tasks",
        "uploads",
        ".staging-*",
    ),
    *("metrics.sqlite3*", "migrate.lock", "portal.lock", "search.lock", "up.lock", "web.lock"),
)
"""What this release or an earlier one keeps in the home."""
_OTHERS = stat.S_IRWXG | stat.S_IRWXO


def home() -> Path:
    return Path(os.environ.get("HEADROOM_HOME") or "~/.headroom").expanduser().resolve()


def private_folder(name: str) -> Path:
    """Return a folder of the home, which is made if need be. Only its owner can reach what is put in it."""
    home().mkdir(parents=True, exist_ok=True, mode=0o700)
    (path := home() / name).mkdir(exist_ok=True, mode=0o700)
    return path


def private_file(name: str | Path) -> Path:
    """Return a file of the home, which is made empty if need be. Only its owner can read what is written to it."""
    home().mkdir(parents=True, exist_ok=True, mode=0o700)
    if not (path := home() / name).exists():
        path.touch(mode=0o600)
    return path


def make_private() -> None:
    """Close Headroom's entries in an existing home to other users, and the home itself if it holds nothing else."""
    try:
        entries = list(home().iterdir())
    except OSError:
        return  # If it is needed, whatever needs it says what is wrong.
    own = [path for path in entries if any(fnmatch(path.name, pattern) for pattern in _ENTRIES)]
    for path in own:
        try:
            _close(path)
        except FileNotFoundError:
            pass  # Another process has just removed it.
        except OSError as error:
            logger.warning("Other users can reach %s, and that cannot be changed: %s.", path, error.strerror)
    if own == entries and not home().stat().st_mode & stat.S_ISVTX:  # A sticky folder, such as /tmp, is for all.
        with suppress(OSError):  # A mounted volume may belong to root.
            _close(home())


def _close(path: Path) -> None:
    if (mode := path.stat().st_mode) & _OTHERS:
        path.chmod(stat.S_IMODE(mode) & ~_OTHERS)
