"""Lets one user's runs on the same GPU take turns at work that needs most of its memory."""

import fcntl
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch


@contextmanager
def exclusive_gpu() -> Iterator[None]:
    card = torch.cuda.get_device_properties(torch.cuda.current_device()).uuid
    with Path(tempfile.gettempdir(), f"headroom-{os.getuid()}-{card}.lock").open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield
