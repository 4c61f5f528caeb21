"""One runner to a GPU. A runner takes one of the host's cards for itself, and then sees no other."""

import errno
import os
import shutil
import socket
import subprocess

_VISIBLE = "CUDA_VISIBLE_DEVICES"
_locks: list[socket.socket] = []


class NoGpu(Exception):
    """The card that was asked for is missing or taken, or with none asked for, all are taken."""


def take(wanted: str | None) -> None:
    """By nvidia-smi's number or a UUID, or else the first that is free. Call it before anything asks CUDA."""
    cards = _cards()
    if wanted is not None and wanted not in (*cards, *cards.values()):
        raise NoGpu(f"There is no GPU {wanted}. nvidia-smi lists {', '.join(cards) or 'none'}.")
    allowed = os.environ.get(_VISIBLE, ",".join(cards)) if wanted is None else wanted
    names = [name.strip() for name in allowed.split(",")] if cards else []
    # CUDA may number the cards otherwise than nvidia-smi does. A UUID means the same to both.
    uuids = [uuid for uuid in (_uuid(name, cards) for name in names) if uuid]
    mine = next(filter(_lock, uuids), "")
    if cards:
        os.environ[_VISIBLE] = mine
    if uuids and not mine:
        raise NoGpu(f"Another runner on this host has GPU {' and '.join(names)}.")


def hide() -> None:
    os.environ[_VISIBLE] = ""


def _cards() -> dict[str, str]:
    if not shutil.which("nvidia-smi"):
        return {}
    query = ["nvidia-smi", "--query-gpu=index,uuid", "--format=csv,noheader"]
    listed = subprocess.run(query, capture_output=True, text=True, check=False)
    return dict(line.split(", ") for line in listed.stdout.splitlines()) if listed.returncode == 0 else {}


def _uuid(name: str, cards: dict[str, str]) -> str:
    """CUDA also accepts the start of a UUID, and a MIG instance, which nvidia-smi does not list here."""
    if name.startswith(("GPU-", "MIG-")):
        return next((uuid for uuid in cards.values() if uuid.startswith(name)), name)
    return cards.get(name, "")


def _lock(uuid: str) -> bool:
    """A name in Linux's abstract namespace: all users share it, and it is free again when its holder is gone."""
    lock = socket.socket(socket.AF_UNIX)
    try:
        lock.bind(f"\0headroom/{uuid}")
    except OSError as error:
        lock.close()
        if error.errno != errno.EADDRINUSE:
            raise
        return False
    _locks.append(lock)
    return True
