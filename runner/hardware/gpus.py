"""The host's cards, by nvidia-smi: a process that has asked CUDA cannot fork.

One runner to a GPU. A runner takes one of the host's cards for itself, and then sees no other.
"""

import errno
import os
import re
import shutil
import socket
import subprocess

import psutil

from kernels.cards import Card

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


def in_use() -> Card | None:
    """The card that CUDA will use. Among mixed cards CUDA has an order of its own, so it is then told the UUID."""
    numbers = _cards()
    cards = {uuid: _card(*facts) for uuid, *facts in _query("uuid", "name", "compute_cap", "memory.total")}
    first = os.environ.get(_VISIBLE, next(iter(numbers), "")).split(",")[0].strip()
    uuid = _uuid(first, numbers)
    if uuid.startswith("MIG-"):
        return _slice(uuid, cards)
    if uuid in cards and len(set(cards.values())) > 1:
        os.environ[_VISIBLE] = uuid
    return cards.get(uuid)


def _card(name: str, capability: str, mebibytes: str) -> Card:
    """A card that shares the host's memory reports none of its own."""
    memory = int(mebibytes) * 2**20 if mebibytes.isdecimal() else psutil.virtual_memory().total
    return Card(name=name, architecture=f"sm_{capability.replace('.', '')}", memory_bytes=memory)


def _slice(uuid: str, cards: dict[str, Card]) -> Card | None:
    """A MIG instance is named for its profile, so that no timing on it counts as the whole card's."""
    whole = None
    for line in _ask("-L"):
        whole = next((card for its, card in cards.items() if its in line), whole)
        if whole and uuid in line and (profile := re.search(r"MIG \S*?(\d+)gb\S*", line)):
            name, memory = f"{whole.name} {profile[0]}", int(profile[1]) * 10**9
            return Card(name=name, architecture=whole.architecture, memory_bytes=memory)
    return None


def _cards() -> dict[str, str]:
    return {row[0]: row[1] for row in _query("index", "uuid")}


def _query(*fields: str) -> list[list[str]]:
    rows = [line.split(", ") for line in _ask(f"--query-gpu={','.join(fields)}", "--format=csv,noheader,nounits")]
    return [row for row in rows if len(row) == len(fields)]


def _ask(*arguments: str) -> list[str]:
    if not shutil.which("nvidia-smi"):
        return []
    answer = subprocess.run(["nvidia-smi", *arguments], capture_output=True, text=True, check=False)
    return answer.stdout.splitlines() if answer.returncode == 0 else []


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
